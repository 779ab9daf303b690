#include "daemon/symbols/worker/child.h"

#include <fmt/core.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "daemon/symbols/worker/entry.h"
#include "lib/base/text.h"

namespace gpuprof::symbols::worker {
namespace {

constexpr Nanos kStopPoll = 100 * kMillisecond;
constexpr std::size_t kLongestFailure = 1024;
constexpr uid_t kOverflowId = 65534;

// Unlike fork(), this runs none of our code in the child, and copies no memory.
int spawn(int socket, pid_t& pid) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null",
                                     O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // A terminal or systemd signals the whole group, but the daemon still needs
  // the worker to finish its captures.
  sigset_t blocked;
  ::sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGTSTP}) {
    ::sigaddset(&blocked, signal);
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &blocked);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::array<char*, 3> words = {const_cast<char*>("gpuprofd"),
                                const_cast<char*>(kWorkerFlag), nullptr};
  char* no_environment = nullptr;
  // By this path it is the same build, even if the file has been replaced.
  const int error = ::posix_spawn(&pid, "/proc/self/exe", &files, &attributes,
                                  words.data(), &no_environment);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

Identity identity_of(const std::string& user) {
  if (::geteuid() != 0) return {::geteuid(), ::getegid()};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 << 10> strings;
  ::getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  // A container image may have no list of users.
  const uid_t id =
      user == "nobody" ? kOverflowId : parse_integer<uid_t>(user).value_or(0);
  const Identity identity = found != nullptr
                                ? Identity{entry.pw_uid, entry.pw_gid}
                                : Identity{id, id};
  // To setresuid(), -1 means to stay as it is.
  if (identity.uid == 0 || identity.uid == static_cast<uid_t>(-1)) {
    throw Broken(fmt::format("cannot run as \"{}\", which is root or no user",
                             printable(user)));
  }
  return identity;
}

os::Fd Child::start() {
  std::array<int, 2> ends = {-1, -1};
  const bool paired =
      ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
  os::Fd ours(ends[0]);
  const os::Fd theirs(ends[1]);
  if (const int error = paired ? spawn(theirs.get(), pid_) : errno) {
    throw Broken("could not start: " + errno_text(error));
  }
  return ours;
}

Child::~Child() {
  ::kill(pid_, SIGKILL);
  // Not on this thread: a process that waits for a file system can take any
  // time to die.
  const auto reap = [pid = pid_] { ::waitpid(pid, nullptr, 0); };
  try {
    std::thread(reap).detach();
  } catch (const std::system_error&) {
    ::waitpid(pid_, nullptr, WNOHANG);
  }
}

void Child::wait(int socket, short events) const {
  for (Nanos left = deadline_ - now(); left > 0; left = deadline_ - now()) {
    pollfd request{.fd = socket, .events = events, .revents = 0};
    const timespec limit = to_timespec(std::min(left, kStopPoll));
    if (::ppoll(&request, 1, &limit, nullptr) > 0) return;
    siginfo_t state{};
    ::waitid(P_PID, pid_, &state, WSTOPPED | WNOHANG | WNOWAIT);
    if (state.si_pid != 0) throw Broken("was stopped");
  }
  throw TooSlow();
}

Message Child::receive() {
  Message message = channel_.receive();
  if (message.kind() == Kind::kFailure) {
    throw Broken(printable(message.text().substr(0, kLongestFailure)));
  }
  return message;
}

}  // namespace gpuprof::symbols::worker
