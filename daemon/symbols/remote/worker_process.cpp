#include "daemon/symbols/remote/worker_process.h"

#include <fmt/core.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "daemon/symbols/worker/confinement.h"
#include "lib/base/text.h"

namespace gpuprof::symbols::worker {
namespace {

constexpr Nanos kStopPoll = 100 * kMillisecond;
constexpr std::size_t kMaxFailureBytes = 1024;
constexpr uid_t kOverflowId = 65534;

// Unlike fork(), this runs none of our code in the child, and copies no memory.
int spawn(const char* flag, int socket, pid_t& pid) {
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
                                const_cast<char*>(flag), nullptr};
  char* no_environment = nullptr;
  // By this path it is the same build, even if the file has been replaced.
  const int error = ::posix_spawn(&pid, "/proc/self/exe", &files, &attributes,
                                  words.data(), &no_environment);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  return error;
}

UserIds user_ids_of(const std::string& user) {
  if (::geteuid() != 0) return {::geteuid(), ::getegid()};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 << 10> strings;
  ::getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  // A container image may have no list of users.
  const uid_t id =
      user == "nobody" ? kOverflowId : parse_integer<uid_t>(user).value_or(0);
  const UserIds ids =
      found != nullptr ? UserIds{entry.pw_uid, entry.pw_gid} : UserIds{id, id};
  // To setresuid(), -1 means to stay as it is.
  if (ids.uid == 0 || ids.uid == static_cast<uid_t>(-1)) {
    throw WorkerError(fmt::format(
        "cannot run as \"{}\", which is root or no user", printable(user)));
  }
  return ids;
}

}  // namespace

wire::User worker_user(const std::string& user) {
  const UserIds ids = user_ids_of(user);
  wire::User message;
  message.set_uid(ids.uid);
  message.set_gid(ids.gid);
  return message;
}

os::Fd WorkerProcess::start(const char* flag) {
  std::array<int, 2> ends = {-1, -1};
  const bool paired =
      ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
  os::Fd ours(ends[0]);
  const os::Fd theirs(ends[1]);
  if (const int error = paired ? spawn(flag, theirs.get(), pid_) : errno) {
    throw WorkerError("could not start: " + errno_text(error));
  }
  return ours;
}

WorkerProcess::~WorkerProcess() {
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

void WorkerProcess::wait(int socket, short events) const {
  for (Nanos left = deadline_ - now(); left > 0; left = deadline_ - now()) {
    pollfd request{.fd = socket, .events = events, .revents = 0};
    const timespec limit = to_timespec(std::min(left, kStopPoll));
    if (::ppoll(&request, 1, &limit, nullptr) > 0) return;
    siginfo_t state{};
    ::waitid(P_PID, pid_, &state, WSTOPPED | WNOHANG | WNOWAIT);
    if (state.si_pid != 0) throw WorkerError("was stopped");
  }
  throw WorkerTimeout();
}

Attachments WorkerProcess::receive(wire::FromWorker& message) {
  Attachments attachments = channel_.receive(message);
  if (message.has_failure()) {
    throw WorkerError(printable(message.failure().substr(0, kMaxFailureBytes)));
  }
  if (!attachments.payload.empty()) throw_malformed();
  return attachments;
}

}  // namespace gpuprof::symbols::worker
