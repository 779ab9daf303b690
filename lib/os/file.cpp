#include "lib/os/file.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::os {
namespace {

Fd reopen_if_regular(const Fd& handle) {
  struct stat status {};
  if (!handle || ::fstat(handle.get(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode)) {
    errno = EINVAL;
    return {};
  }
  // O_NONBLOCK: the file's owner could hold a lease on it.
  return open_at(AT_FDCWD, path_of(handle.get()), O_RDONLY | O_NONBLOCK);
}

}  // namespace

Fd open_at(int directory, const std::string& path, int flags, mode_t mode) {
  return Fd(::openat(directory, path.c_str(), flags | O_CLOEXEC, mode));
}

Fd open_regular(int directory, const std::string& path) {
  return reopen_if_regular(open_at(directory, path, O_PATH));
}

Fd open_regular_in_root(int root, const std::string& path) {
  open_how how{.flags = O_PATH | O_CLOEXEC,
               .mode = 0,
               .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const Fd handle(static_cast<int>(
      ::syscall(SYS_openat2, root, path.c_str(), &how, sizeof how)));
  // Before Linux 5.6, and under seccomp filters written for such kernels.
  if (!handle && (errno == ENOSYS || errno == EPERM)) {
    return open_regular(root, "./" + path);
  }
  return reopen_if_regular(handle);
}

std::optional<std::string> read_file(const std::string& path, int directory) {
  const Fd file = open_at(directory, path);
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 8192> buffer;
  while (true) {
    const ssize_t size = ::read(file.get(), buffer.data(), buffer.size());
    if (size == 0) return text;
    if (size > 0) {
      text.append(buffer.data(), size);
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
}

std::optional<std::string> read_link(const std::string& path, int directory) {
  std::array<char, PATH_MAX> buffer;
  const ssize_t size =
      ::readlinkat(directory, path.c_str(), buffer.data(), buffer.size());
  if (size < 0) return std::nullopt;
  return std::string(buffer.data(), size);
}

std::vector<int> list_numbers(const std::string& path, int directory) {
  std::vector<int> numbers;
  Fd folder = open_at(directory, path, O_RDONLY | O_DIRECTORY);
  DIR* stream = folder ? ::fdopendir(folder.get()) : nullptr;
  if (stream == nullptr) return numbers;
  folder.release();
  while (const dirent* entry = ::readdir(stream)) {
    if (const auto number = parse_integer<int>(entry->d_name)) {
      numbers.push_back(*number);
    }
  }
  ::closedir(stream);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool wait_readable(int fd, Nanos timeout) {
  pollfd request{.fd = fd, .events = POLLIN, .revents = 0};
  const timespec limit = to_timespec(timeout);
  return ::ppoll(&request, 1, timeout < 0 ? nullptr : &limit, nullptr) > 0;
}

std::string path_of(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

Event::Event() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!fd_) {
    throw Error(ErrorCode::kFailed,
                "cannot create an eventfd: " + errno_text(errno),
                "raise the limit on open files (ulimit -n)");
  }
}

void Event::set() { ::eventfd_write(fd_.get(), 1); }

}  // namespace gpuprof::os
