#include "lib/arch/thread_borrowing.h"

#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <algorithm>
#include <ctime>

#include "lib/arch/aarch64/register_sets.h"
#include "lib/arch/tracee.h"

// The loader restores the registers itself. rt_sigreturn would be shorter, but
// it makes the kernel forget how long an interrupted sleep had left.
//
// The way back takes a register, so a thread is borrowed only where one is
// free. The tracer puts the address to go back to in that register, pushes x30
// and whether the CPU has SVE, and sends the thread to that register's entry.
asm(R"(
.pushsection .rodata
.arch_extension sve
.globl gpuprof_loader_begin, gpuprof_loader_end
.hidden gpuprof_loader_begin, gpuprof_loader_end

.macro call_planned offset
  ldr x16, .Lplan + \offset
  blr x16
.endm

.macro system_call number
  mov x8, #\number
  svc #0
.endm

// x0 to x18 and x30 lie at x29, with the flags and the floating-point status.
.macro move_scratch pair
  \pair x0, x1, [x29, #32]
  \pair x2, x3, [x29, #48]
  \pair x4, x5, [x29, #64]
  \pair x6, x7, [x29, #80]
  \pair x8, x9, [x29, #96]
  \pair x10, x11, [x29, #112]
  \pair x12, x13, [x29, #128]
  \pair x14, x15, [x29, #144]
  \pair x16, x17, [x29, #160]
  \pair x18, x19, [x29, #176]
.endm

.macro move_neon operation
  mov x0, sp
  \operation {v0.2d - v3.2d}, [x0], #64
  \operation {v4.2d - v7.2d}, [x0], #64
  \operation {v8.2d - v11.2d}, [x0], #64
  \operation {v12.2d - v15.2d}, [x0], #64
  \operation {v16.2d - v19.2d}, [x0], #64
  \operation {v20.2d - v23.2d}, [x0], #64
  \operation {v24.2d - v27.2d}, [x0], #64
  \operation {v28.2d - v31.2d}, [x0], #64
.endm

.macro move_sve operation, all
  ptrue p0.b
  \operation {z0.b - z3.b}, \all, [sp]
  \operation {z4.b - z7.b}, \all, [sp, #4, mul vl]
  \operation {z8.b - z11.b}, \all, [sp, #8, mul vl]
  \operation {z12.b - z15.b}, \all, [sp, #12, mul vl]
  \operation {z16.b - z19.b}, \all, [sp, #16, mul vl]
  \operation {z20.b - z23.b}, \all, [sp, #20, mul vl]
  \operation {z24.b - z27.b}, \all, [sp, #24, mul vl]
  \operation {z28.b - z31.b}, \all, [sp, #28, mul vl]
.endm

.macro move_predicates operation
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  \operation p\number, [x29, #\number - 17, mul vl]
  .endr
.endm

.balign 8
gpuprof_loader_begin:
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 17, 30
  bl .Lborrowed
  ldr x30, [sp], #16
  ret x\number
  .endr

.Lborrowed:
  stp x29, x30, [sp, #-224]!
  mov x29, sp
  move_scratch stp
  mrs x0, nzcv
  mrs x1, fpsr
  stp x0, x1, [x29, #16]
  ldr x0, [x29, #232]
  cbnz x0, 1f
  sub sp, sp, #512
  move_neon st1
  b 2f
1:
  // A system call discards all that SVE adds to the vector registers.
  addvl sp, sp, #-32
  addvl sp, sp, #-3
  move_predicates str
  rdffr p0.b
  str p0, [x29, #-1, mul vl]
  move_sve st4b, p0
2:
  // The new thread must take none of the program's signals, but glibc's own two.
  mov x0, #~(3 << 31)
  str x0, [x29, #192]
  add x1, x29, #192
  add x2, x29, #200
  bl .Lset_mask
  call_planned 0                   // errno_location
  mov x19, x0
  ldr w0, [x19]
  str w0, [x29, #208]
  add x0, x29, #216
  mov x1, #0
  adr x2, .Lnew_thread
  mov x3, #0
  call_planned 8                   // pthread_create
  ldr w0, [x29, #208]
  str w0, [x19]
  add x1, x29, #200
  mov x2, #0
  bl .Lset_mask

  ldr x0, [x29, #232]
  cbnz x0, 1f
  move_neon ld1
  b 2f
1:
  move_sve ld4b, p0/z
  ldr p0, [x29, #-1, mul vl]
  wrffr p0.b
  move_predicates ldr
2:
  ldp x0, x1, [x29, #16]
  msr nzcv, x0
  msr fpsr, x1
  move_scratch ldp
  mov sp, x29
  ldp x29, x30, [sp], #224
  ret

.Lset_mask:
  mov x0, #2                       // SIG_SETMASK
  mov x3, #8
  system_call 135                  // rt_sigprocmask
  ret

.Lmemory_file:
  mov x1, #3                       // MFD_CLOEXEC | MFD_ALLOW_SEALING
  system_call 279                  // memfd_create
  ret

.Lfcntl:
  mov w0, w19
  system_call 25
  ret

.Lclose:
  system_call 57
  ret

.Lnew_thread:
  hint #34                         // bti c
  stp x29, x30, [sp, #-112]!
  mov x29, sp
  stp x19, x20, [sp, #16]          // The library's descriptor, and the report's.
  str x21, [sp, #32]
  call_planned 200                 // pthread_self
  call_planned 16                  // pthread_detach
  ldr x0, .Lplan + 64              // entry
  cbz x0, 1f
  blr x0
  b .Ldone
1:
  adr x0, .Lplan + 104             // report_name
  bl .Lmemory_file
  mov w20, w0
  adr x0, .Lplan + 72              // library_name
  bl .Lmemory_file
  mov w19, w0
  mov w21, #2500
2:
  mov x1, #1034                    // F_GET_SEALS
  bl .Lfcntl
  tbnz w0, #31, .Lgive_up
  tbnz w0, #3, 3f                  // F_SEAL_WRITE
  adr x0, .Ltwo_milliseconds
  mov x1, #0
  system_call 101                  // nanosleep
  subs w21, w21, #1
  b.ne 2b
  b .Lgive_up
3:
  // It stays open, since its path is the library's name. Move it out of the way.
  mov x1, #1030                    // F_DUPFD_CLOEXEC
  mov x2, #200
  bl .Lfcntl
  tbnz w0, #31, 4f
  mov w1, w19
  mov w19, w0
  mov w0, w1
  bl .Lclose
4:
  add x0, sp, #48
  mov x1, #64
  adr x2, .Lplan + 168             // path_format
  mov w3, w19
  call_planned 24                  // snprintf
  add x0, sp, #48
  mov x1, #2                       // RTLD_NOW
  call_planned 40                  // dlopen
  cbz x0, 5f
  adr x1, .Lplan + 136             // entry_name
  call_planned 48                  // dlsym
  cbz x0, 5f
  blr x0
  b .Lclose_report
5:
  call_planned 56                  // dlerror
  mov x2, x0
  mov w0, w20
  adr x1, .Lstring_format
  call_planned 32                  // dprintf
.Lgive_up:
  mov w0, w19
  bl .Lclose
.Lclose_report:
  mov w0, w20
  bl .Lclose
.Ldone:
  ldr x21, [sp, #32]
  ldp x19, x20, [sp, #16]
  ldp x29, x30, [sp], #112
  mov x0, #0
  ret

.Lstring_format:
  .asciz "%s"
.balign 8
.Ltwo_milliseconds:
  .quad 0, 2000000
.Lplan:
gpuprof_loader_end:
.popsection
)");

namespace gpuprof::arch {
namespace {

// In the order of the loader's entries.
constexpr auto kReturnRegisters =
    std::to_array<unsigned>({0, 1, 2, 3, 4, 5, 6, 7, 8, 17, 30});
constexpr Address kEntrySize = 3 * Instruction::kSize;

// A register whose value cannot matter to a thread that is about to run this.
std::optional<unsigned> free_register_at(Instruction next) {
  // It belongs to the linker's stubs, so no caller keeps anything in it, and a
  // compiler takes it only once all others are in use. In a wrapper of a system
  // call they are not.
  if (next.bits == Instruction::kSystemCall) return 17;
  if (next.is_call() ||
      (next.is(0xFFFFFC1F, 0xD63F0000) && next.source() != 30)) {  // blr
    return 30;
  }
  const bool only_writes =
      next.is_page_address() || next.is(0x3F800000, 0x12800000);  // movz, movn
  const bool reads_one = next.is(0x1F800000, 0x11000000) ||  // add, sub #imm
                         next.is(0x3FC00000, 0x39400000);    // ldr [x, #imm]
  const bool moves = next.is(0x7FE0FFE0, 0x2A0003E0);        // mov
  if (only_writes || (reads_one && next.source() != next.destination()) ||
      (moves && next.second_source() != next.destination())) {
    return next.destination();
  }
  return std::nullopt;
}

// Of the loader's entry, if the thread can take one.
std::optional<std::size_t> entry_index(Instruction next) {
  const auto* found =
      std::ranges::find(kReturnRegisters, free_register_at(next).value_or(31));
  if (found == kReturnRegisters.end()) return std::nullopt;
  return found - kReturnRegisters.begin();
}

// Made again as it is, such a call would sleep for its whole time anew. Once
// the thread has been let go, the kernel goes on with it as restart_syscall.
bool has_relative_timeout(const user_regs_struct& registers) {
  switch (registers.regs[8]) {
    case SYS_nanosleep:
      return true;
    case SYS_clock_nanosleep:
      return (registers.regs[1] & TIMER_ABSTIME) == 0;
    case SYS_futex:
      return (registers.regs[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
             registers.regs[3] != 0;
    default:
      return false;
  }
}

// A shadow stack forbids the way back, and the loader saves none of the state
// of the matrix extension. Older headers know neither.
bool uses_what_the_loader_lacks(pid_t tid) {
  constexpr long kStreamingVectors = 0x40B;  // NT_ARM_SSVE
  constexpr long kMatrix = 0x40C;            // NT_ARM_ZA
  constexpr long kShadowStack = 0x410;       // NT_ARM_GCS
  // As user_sve_header and user_za_header.
  struct Header {
    std::uint32_t size;
    std::uint32_t max_size;
    std::uint32_t lengths;
    std::uint32_t flags;
  };
  const auto streaming = get_register_set<Header>(tid, kStreamingVectors);
  const auto matrix = get_register_set<Header>(tid, kMatrix);
  return (streaming && (streaming->flags & 1) != 0) ||
         (matrix && matrix->size > sizeof(Header)) ||
         (get_register_set<std::uint64_t>(tid, kShadowStack).value_or(0) & 1) !=
             0;
}

}  // namespace

// /proc does not tell. stop_point() finds none in a thread that has one.
bool has_shadow_stack(std::string_view /*status*/) { return false; }

std::optional<StopPoint> stop_point(pid_t tid) {
  constexpr Address kStackAlignment = 16;
  const auto registers = get_register_set<user_regs_struct>(tid);
  if (!has_stopped_for_us(tid) || !registers ||
      registers->sp % kStackAlignment != 0) {
    return std::nullopt;
  }
  const Instruction next = peek_instruction(tid, registers->pc);
  if (!entry_index(next) || uses_what_the_loader_lacks(tid)) {
    return std::nullopt;
  }
  // The kernel has already set a call that it will restart back to its start.
  if (next.bits != Instruction::kSystemCall) return StopPoint{};
  if (has_relative_timeout(*registers)) return std::nullopt;
  const auto& x = registers->regs;
  return StopPoint{static_cast<long>(x[8]), {x[0], x[1], x[2], x[3]}};
}

bool divert(pid_t tid, Address place, const std::vector<std::byte>& code) {
  // Set just after an indirect branch, when it demands a landing pad.
  constexpr Address kBranchType = 3 << 10;
  constexpr unsigned long kHasSve = 1 << 22;  // HWCAP_SVE
  auto registers = get_register_set<user_regs_struct>(tid);
  const auto index = registers
                         ? entry_index(peek_instruction(tid, registers->pc))
                         : std::nullopt;
  if (!index) return false;

  registers->regs[kReturnRegisters[*index]] = registers->pc;
  std::array<Address, 2> pushed = {registers->regs[30],
                                   ::getauxval(AT_HWCAP) & kHasSve};
  registers->sp -= sizeof pushed;
  registers->pc = place + *index * kEntrySize;
  registers->pstate &= ~kBranchType;
  return poke(tid, place, code) && poke(tid, registers->sp, bytes_of(pushed)) &&
         set_register_set(tid, *registers);
}

}  // namespace gpuprof::arch
