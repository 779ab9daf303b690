#include "daemon/store/private_directory.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::store {

PrivateDirectory::PrivateDirectory(std::string path) : path_(std::move(path)) {
  if (::mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot store captures in {}: {}", path_,
                            errno_text(errno)),
                "free some space there, or pass another --state-dir");
  }
  directory_ =
      os::open_at(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat status {};
  if (!directory_ || ::fstat(directory_.get(), &status) != 0) {
    fail(errno_text(errno));
  }
  if (status.st_uid != ::geteuid()) {
    fail(fmt::format("it belongs to uid {}", status.st_uid));
  }
  if (::fchmod(directory_.get(), S_IRWXU) != 0) fail(errno_text(errno));
}

void PrivateDirectory::fail(const std::string& reason) const {
  throw Error(ErrorCode::kFailed,
              fmt::format("cannot keep captures in {}: {}", path_, reason),
              "move it out of the way, or pass another --state-dir");
}

os::Fd PrivateDirectory::open(const std::string& name, int flags) const {
  os::Fd file = os::open_at(directory_.get(), name,
                            flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY,
                            S_IRUSR | S_IWUSR);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return {};
  if (S_ISREG(status.st_mode) && status.st_uid == ::geteuid()) return file;
  errno = EPERM;
  return {};
}

}  // namespace gpuprof::store
