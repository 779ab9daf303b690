#include "lib/report/pending_file.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/text.h"

namespace gpuprof::report {
namespace {

namespace fs = std::filesystem;

// Whoever opened it for us would keep the old file if we put a new one there.
bool names_a_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/");
}

std::string temporary_name(const std::string& target) {
  return fs::path(target).replace_filename(
      fmt::format(".gpuprof-{}-{}", ::getpid(), now()));
}

}  // namespace

Error write_error(const std::string& path) {
  const int error = errno;
  return Error(ErrorCode::kFailed,
               fmt::format("cannot write {}: {}", path, errno_text(error)),
               error == ENOSPC || error == EDQUOT || error == EFBIG
                   ? "free some space, or pass -o with a path on another disk"
                   : "pass -o with a file in a directory that you can write");
}

PendingFile::PendingFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  if (::lstat(path_.c_str(), &old) != 0) {
    if (errno == ENOENT && open_beside(path_)) return;
  } else if (::stat(path_.c_str(), &old) == 0 && S_ISREG(old.st_mode) &&
             !names_a_descriptor(path_)) {
    if (::access(path_.c_str(), W_OK) != 0) throw write_error(path_);
    std::error_code error;
    const std::string target = fs::canonical(path_, error);
    if (!error && open_beside(target)) {
      std::ignore = ::fchown(fd(), old.st_uid, old.st_gid);
      ::fchmod(fd(), old.st_mode & ACCESSPERMS);
      return;
    }
    // A file may be writable in a directory that is not.
    if (!error && errno != EACCES && errno != EROFS) throw write_error(path_);
  }
  file_ = os::open_at(AT_FDCWD, path_, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (!file_) throw write_error(path_);
}

PendingFile::~PendingFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

bool PendingFile::open_beside(const std::string& target) {
  // A file with no name leaves nothing behind when a signal ends us, but NFS
  // and Lustre have no such files.
  file_ = os::open_at(AT_FDCWD, fs::path(target).replace_filename("."),
                      O_WRONLY | O_TMPFILE, 0666);
  if (!file_) {
    const std::string name = temporary_name(target);
    file_ = os::open_at(AT_FDCWD, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (!file_) return false;
    temporary_ = name;
  }
  target_ = target;
  return true;
}

void PendingFile::publish() {
  if (target_.empty()) return;
  // A network file system reports a failed write only when a descriptor closes.
  if (::close(file_.duplicate().release()) != 0) throw write_error(path_);
  if (temporary_.empty()) {
    const std::string name = temporary_name(target_);
    if (::linkat(AT_FDCWD, os::path_of(fd()).c_str(), AT_FDCWD, name.c_str(),
                 AT_SYMLINK_FOLLOW) != 0) {
      throw write_error(path_);
    }
    temporary_ = name;
  }
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) {
    throw write_error(path_);
  }
  temporary_.clear();
  target_.clear();
}

}  // namespace gpuprof::report
