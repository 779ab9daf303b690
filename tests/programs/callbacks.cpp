// Native frames for Python's to be merged with.
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace {

// Each use keeps a call from becoming a jump.
volatile int sink = 0;

}  // namespace

extern "C" {

void first_hop(void (*callback)()) {
  callback();
  sink = 1;
}

void second_hop(void (*callback)()) {
  callback();
  sink = 2;
}

[[gnu::noinline]] void native_spin() {
  while (sink >= 0) {
  }
}

// Each level takes 64 KiB of stack.
[[gnu::noinline]] void spin_below(int levels) {
  std::array<volatile char, 64 << 10> room;
  for (volatile char& byte : room) byte = 0;
  levels == 0 ? native_spin() : spin_below(levels - 1);
  sink = 7;
}

[[gnu::noinline]] void native_sleep() {
  while (sink >= 0) ::pause();
}

void* pure_native_thread(void* /*unused*/) {
  ::pthread_setname_np(::pthread_self(), "pure-native");
  native_sleep();
  sink = 3;
  return nullptr;
}

void start_native_thread() {
  pthread_t thread{};
  ::pthread_create(&thread, nullptr, pure_native_thread, nullptr);
}

void spinning_handler(int /*signal*/) {
  native_spin();
  sink = 4;
}

void spin_in_handler() {
  std::signal(SIGUSR1, spinning_handler);
  std::raise(SIGUSR1);
  sink = 5;
}

// A vfork() parent sleeps uninterruptibly until its child is done.
void sleep_uninterruptibly() {
  if (::vfork() == 0) {
    char byte = 0;
    ::_exit(static_cast<int>(::read(STDIN_FILENO, &byte, 1)));
  }
  sink = 6;
}
}
