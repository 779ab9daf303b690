#include "lib/arch/thread_borrowing.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "lib/arch/cpu.h"
#include "lib/arch/tracee.h"

// The loader restores the registers itself. rt_sigreturn would be shorter, but
// it makes the kernel forget how long an interrupted sleep had left.
asm(R"(
.pushsection .rodata
.intel_syntax noprefix
.globl gpuprof_loader_begin, gpuprof_loader_end
.hidden gpuprof_loader_begin, gpuprof_loader_end
.balign 8
gpuprof_loader_begin:
  # The borrowed thread. Its return address lies below its red zone.
  pushfq
  .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbx, rbp
  push \register
  .endr
  mov rbp, rsp
  cld
  sub rsp, 3072
  and rsp, -64
  xor eax, eax
  lea rdi, [rsp + 512]
  mov ecx, 8
  rep stosq                        # The header of the save area.
  mov eax, 0xE7                    # x87, SSE, AVX and AVX-512: 2,688 bytes.
  xor edx, edx
  xsave64 [rsp]

  # The new thread must take none of the program's signals, but glibc's own two.
  movabs rax, ~(3 << 31)
  mov [rsp + 2944], rax
  lea rsi, [rsp + 2944]
  lea rdx, [rsp + 2952]
  call .Lset_mask
  call [rip + .Lplan + 0]          # errno_location
  mov rbx, rax
  mov eax, [rbx]
  mov [rsp + 2960], eax
  lea rdi, [rsp + 2968]
  xor esi, esi
  lea rdx, [rip + .Lnew_thread]
  xor ecx, ecx
  call [rip + .Lplan + 8]          # pthread_create
  mov eax, [rsp + 2960]
  mov [rbx], eax
  lea rsi, [rsp + 2952]
  xor edx, edx
  call .Lset_mask

  mov eax, 0xE7
  xor edx, edx
  xrstor64 [rsp]
  mov rsp, rbp
  .irp register, rbp, rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
  pop \register
  .endr
  popfq
  ret 128

.Lset_mask:
  mov edi, 2                       # SIG_SETMASK
  mov r10d, 8
  mov eax, 14                      # rt_sigprocmask
  syscall
  ret

.Lmemory_file:
  mov esi, 3                       # MFD_CLOEXEC | MFD_ALLOW_SEALING
  mov eax, 319                     # memfd_create
  syscall
  ret

.Lfcntl:
  mov edi, ebx
  mov eax, 72
  syscall
  ret

.Lclose:
  mov eax, 3
  syscall
  ret

.Lnew_thread:
  endbr64
  push rbx                         # The library's descriptor.
  push r12                         # The report's.
  push r13
  sub rsp, 64
  call [rip + .Lplan + 200]        # pthread_self
  mov rdi, rax
  call [rip + .Lplan + 16]         # pthread_detach
  mov rax, [rip + .Lplan + 64]     # entry
  test rax, rax
  jz 1f
  call rax
  jmp .Ldone
1:
  lea rdi, [rip + .Lplan + 104]    # report_name
  call .Lmemory_file
  mov r12d, eax
  lea rdi, [rip + .Lplan + 72]     # library_name
  call .Lmemory_file
  mov ebx, eax
  mov r13d, 2500
2:
  mov esi, 1034                    # F_GET_SEALS
  call .Lfcntl
  test eax, eax
  js .Lgive_up
  test eax, 8                      # F_SEAL_WRITE
  jnz 3f
  xor edi, edi
  xor esi, esi
  mov edx, 2
  mov eax, 7                       # poll, for 2 ms
  syscall
  dec r13d
  jnz 2b
  jmp .Lgive_up
3:
  # It stays open, since its path is the library's name. Move it out of the way.
  mov esi, 1030                    # F_DUPFD_CLOEXEC
  mov edx, 200
  call .Lfcntl
  test eax, eax
  js 4f
  mov ebx, eax
  call .Lclose
4:
  mov rdi, rsp
  mov esi, 64
  lea rdx, [rip + .Lplan + 168]    # path_format
  mov ecx, ebx
  xor eax, eax
  call [rip + .Lplan + 24]         # snprintf
  mov rdi, rsp
  mov esi, 2                       # RTLD_NOW
  call [rip + .Lplan + 40]         # dlopen
  test rax, rax
  jz 5f
  mov rdi, rax
  lea rsi, [rip + .Lplan + 136]    # entry_name
  call [rip + .Lplan + 48]         # dlsym
  test rax, rax
  jz 5f
  call rax
  jmp .Lclose_report
5:
  call [rip + .Lplan + 56]         # dlerror
  mov edi, r12d
  lea rsi, [rip + .Lstring_format]
  mov rdx, rax
  xor eax, eax
  call [rip + .Lplan + 32]         # dprintf
.Lgive_up:
  mov edi, ebx
  call .Lclose
.Lclose_report:
  mov edi, r12d
  call .Lclose
.Ldone:
  add rsp, 64
  pop r13
  pop r12
  pop rbx
  xor eax, eax
  ret

.Lstring_format:
  .asciz "%s"
.balign 8
.Lplan:
gpuprof_loader_end:
.att_syntax
.popsection
)");

namespace gpuprof::arch {
namespace {

// The kernel's ERESTART codes, for a call that will start again. The last one,
// ERESTART_RESTARTBLOCK, goes on through restart_syscall.
constexpr long kFirstRestart = -512;
constexpr long kRestartWithState = -516;
constexpr Address kSyscallInstructionSize = 2;

bool will_restart(const user_regs_struct& registers) {
  const auto result = static_cast<long>(registers.rax);
  return static_cast<long>(registers.orig_rax) >= 0 &&
         result <= kFirstRestart && result >= kRestartWithState;
}

}  // namespace

bool has_shadow_stack(std::string_view status) {
  return status.find("x86_Thread_features:\tshstk") != status.npos;
}

std::optional<StopPoint> stop_point(pid_t tid) {
  user_regs_struct registers{};
  if (!has_stopped_for_us(tid) ||
      ::ptrace(PTRACE_GETREGS, tid, nullptr, &registers) != 0) {
    return std::nullopt;
  }
  if (!will_restart(registers)) return StopPoint{};
  return StopPoint{
      static_cast<long>(registers.orig_rax),
      {registers.rdi, registers.rsi, registers.rdx, registers.r10}};
}

bool divert(pid_t tid, Address place, const std::vector<std::byte>& code) {
  user_regs_struct registers{};
  // The code needs XSAVE, which every CPU with AVX has.
  if (!__builtin_cpu_supports("avx") ||
      ::ptrace(PTRACE_GETREGS, tid, nullptr, &registers) != 0 ||
      !poke(tid, place, code)) {
    return false;
  }
  // Restart the interrupted call, as the kernel would have on its way back to
  // user space.
  if (will_restart(registers)) {
    registers.rax = static_cast<long>(registers.rax) == kRestartWithState
                        ? SYS_restart_syscall
                        : registers.orig_rax;
    registers.rip -= kSyscallInstructionSize;
  }
  registers.orig_rax = ~0ULL;
  registers.rsp -= kRedZone + sizeof(Address);
  if (::ptrace(PTRACE_POKEDATA, tid, registers.rsp, registers.rip) != 0) {
    return false;
  }
  registers.rip = place;
  return ::ptrace(PTRACE_SETREGS, tid, nullptr, &registers) == 0;
}

}  // namespace gpuprof::arch
