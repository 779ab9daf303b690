// A kernel like MKL's: no unwind entry, and a large frame full of return
// addresses from an earlier call chain that still unwinds to the root.
#if defined(__x86_64__)
asm(R"(
  .text
  .globl bare_kernel
  .type bare_kernel, @function
bare_kernel:
  push %rbp
  mov %rsp, %rbp
  sub $8192, %rsp
  and $-64, %rsp
  mov %rbp, (%rsp)
  xor %ebp, %ebp
  mov $2000000, %ecx
1:
  dec %ecx
  jnz 1b
  mov (%rsp), %rsp
  pop %rbp
  ret
  .size bare_kernel, . - bare_kernel
)");
#else
// Like OpenBLAS's, it leaves its return address in the link register.
asm(R"(
  .text
  .globl bare_kernel
  .type bare_kernel, @function
bare_kernel:
  hint #34
  sub sp, sp, #8192
  mov w0, #0x200000
1:
  subs w0, w0, #1
  b.ne 1b
  add sp, sp, #8192
  ret
  .size bare_kernel, . - bare_kernel
)");
#endif

extern "C" void bare_kernel();

namespace {

volatile int sink = 0;
void (*volatile kernel_pointer)() = bare_kernel;
void (*volatile leaf_pointer)() = [] { sink = 0; };

}  // namespace

extern "C" {

[[gnu::noinline]] void stale_inner() {
  leaf_pointer();
  sink = 1;
}

[[gnu::noinline]] void stale_outer() {
  [[maybe_unused]] volatile char
      room[1024];  // NOLINT(modernize-avoid-c-arrays)
  room[0] = 0;
  stale_inner();
  sink = room[0] == 0 ? 2 : 3;
}

[[gnu::noinline]] void true_caller(bool through_pointer) {
  if (through_pointer) {
    kernel_pointer();
  } else {
    bare_kernel();
  }
  sink = 4;
}

void drive(bool through_pointer) {
  while (sink >= 0) {
    stale_outer();
    true_caller(through_pointer);
  }
}
}
