// For aarch64: code that keeps in registers what a profiler could lose.
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace {

volatile int is_stopped = 0;

}  // namespace

extern "C" {

void stop_on(int signal) {
  std::signal(signal, [](int) { is_stopped = 1; });
}

[[gnu::noinline]] void sleep_in_leaf() {
  while (is_stopped == 0) ::syscall(SYS_ppoll, 0, 0, 0, 0);
}

void call_sleeper() {
  sleep_in_leaf();
  is_stopped = 2;
}

#if defined(__aarch64__)

// Both fill registers, spin until they are stopped, and return zero if all have
// kept their values. Only x0 is free during the spin.
#define VECTORS "0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"
#define SCALARS "2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18"
#define HOLD(fill, check)                                                      \
  long wrong = 0;                                                              \
  asm volatile(".arch_extension sve\n" fill ".irp n," SCALARS                  \
               "\n"                                                            \
               "mov x\\n, #\\n\n"                                              \
               ".endr\n"                                                       \
               "cmp x2, x3\n"                                                  \
               "1: ldr w0, [%1]\n"                                             \
               "cbz w0, 1b\n"                                                  \
               "cset %0, ge\n"                                                 \
               ".irp n," SCALARS                                               \
               "\n"                                                            \
               "cmp x\\n, #\\n\n"                                              \
               "cinc %0, %0, ne\n"                                             \
               ".endr\n" check                                                 \
               : "=&r"(wrong)                                                  \
               : "r"(&is_stopped)                                              \
               : "x0", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10",  \
                 "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "cc", \
                 "memory");                                                    \
  return wrong != 0

int hold_vectors() {
  HOLD(".irp n," VECTORS
       "\n"
       "movi v\\n\\().16b, #\\n + 1\n"
       ".endr\n",
       ".irp n," VECTORS
       "\n"
       "uminv b\\n, v\\n\\().16b\n"
       "fmov w0, s\\n\n"
       "cmp w0, #\\n + 1\n"
       "cinc %0, %0, ne\n"
       ".endr\n");
}

int hold_scalable_vectors() {
  HOLD(
      "ptrue p1.b\n"
      "ptrue p15.b, vl5\n"
      "wrffr p15.b\n"
      ".irp n," VECTORS
      "\n"
      "dup z\\n\\().b, #\\n + 1\n"
      ".endr\n",
      "cntp x0, p1, p15.b\n"
      "rdffr p2.b\n"
      "incp x0, p2.b\n"
      "cmp x0, #10\n"
      "cinc %0, %0, ne\n"
      ".irp n," VECTORS
      "\n"
      "uminv b\\n, p1, z\\n\\().b\n"
      "fmov w0, s\\n\n"
      "cmp w0, #\\n + 1\n"
      "cinc %0, %0, ne\n"
      ".endr\n");
}

#endif
}
