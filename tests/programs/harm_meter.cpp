// Counts what a profiler can do to a target, below the level at which Python
// would retry it away.
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <vector>

namespace {

constexpr long kLongWaitSeconds = 1000;

std::atomic<long> signal_count = 0;
std::atomic<long> harm_count = 0;
std::atomic<long> round_count = 0;

void note(long result) {
  if (result < 0 && errno == EINTR) ++harm_count;
}

void work(long amount) {
  for (std::atomic<long> i = 0; i < amount;) ++i;
}

int silent_socket(timeval timeout) {
  std::array<int, 2> ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  ::setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  return ends[0];
}

}  // namespace

extern "C" {

long signals() { return signal_count; }
long harms() { return harm_count; }
long rounds() { return round_count; }

// Real-time signals queue, so each one that is sent must arrive.
void count_signals() {
  for (const int signal : {SIGRTMIN, SIGTRAP, SIGCONT, SIGCHLD}) {
    std::signal(signal, [](int) { ++signal_count; });
  }
}

void block_in_epoll() {
  const int poller = ::epoll_create1(0);
  for (epoll_event event{};;) note(::epoll_wait(poller, &event, 1, -1));
}

void block_in_recv() {
  const int socket = silent_socket({kLongWaitSeconds, 0});
  for (char byte = 0;;) note(::recv(socket, &byte, 1, 0));
}

void block_in_sigtimedwait() {
  sigset_t never;
  ::sigemptyset(&never);
  ::sigaddset(&never, SIGUSR2);
  for (const timespec timeout{kLongWaitSeconds, 0};;) {
    note(::sigtimedwait(&never, nullptr, &timeout));
  }
}

// Nobody reads, so the write can return only by being cut short.
void block_in_write() {
  std::array<int, 2> ends{};
  const std::vector<char> bytes(1 << 20);
  if (::pipe(ends.data()) != 0) return;
  while (::write(ends[1], bytes.data(), bytes.size()) != 0) ++harm_count;
}

void alternate_work_and_epoll() {
  const int poller = ::epoll_create1(0);
  for (epoll_event event{};; ++round_count) {
    work(round_count % 97 * 30);
    const timespec timeout{0, 20'000};
    note(round_count % 50 == 0
             ? ::epoll_wait(poller, &event, 1, 1)
             : ::epoll_pwait2(poller, &event, 1, &timeout, nullptr));
  }
}
}
