#include "cli/client/capture_file.h"

#include <fmt/chrono.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cstdlib>

#include "lib/report/output.h"

namespace gpuprof::cli {
namespace {

constexpr std::string_view kExtension = ".gpuprof";

}  // namespace

CaptureFile::CaptureFile(std::string path) : path_(std::move(path)) {
  file_ = os::open_at(AT_FDCWD, path_, O_WRONLY | O_CREAT | O_EXCL, 0666);
  created_ = static_cast<bool>(file_);
  if (!file_ && errno == EEXIST) {
    file_ = os::open_at(AT_FDCWD, path_, O_WRONLY | O_CREAT, 0666);
  }
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    throw report::write_error(path_);
  }
  is_regular_ = S_ISREG(status.st_mode);
}

CaptureFile::~CaptureFile() {
  if (created_ && size_ == 0) ::unlink(path_.c_str());
}

void CaptureFile::append(std::string_view bytes) {
  const bool cleared =
      size_ > 0 || !is_regular_ || ::ftruncate(file_.get(), 0) == 0;
  if (!cleared || !os::write_all(file_.get(), bytes)) {
    Error error = report::write_error(path_);
    if (why_moved_ || !move_to_temporary(bytes)) throw Error(error);
    why_moved_ = std::move(error);
  }
  size_ += std::ssize(bytes);
}

bool CaptureFile::move_to_temporary(std::string_view pending) {
  if (size_ > 0 && !is_regular_) return false;
  const char* folder = std::getenv("TMPDIR");
  std::string path = fmt::format(
      "{}/gpuprof-XXXXXX{}",
      folder != nullptr && *folder != 0 ? folder : "/tmp", kExtension);
  os::Fd file(::mkostemps(path.data(), kExtension.size(), O_CLOEXEC));
  if (!file) return false;

  const os::Fd written =
      size_ > 0 ? os::open_at(AT_FDCWD, os::path_of(file_.get())) : os::Fd();
  off_t copied = 0;
  while (copied<size_&& ::sendfile(file.get(), written.get(), &copied,
                                   size_ - copied)> 0) {
  }
  if (copied < size_ || !os::write_all(file.get(), pending)) {
    ::unlink(path.c_str());
    return false;
  }
  if (created_ && size_ == 0) ::unlink(path_.c_str());
  path_ = std::move(path);
  file_ = std::move(file);
  is_regular_ = true;
  return true;
}

std::string generate_file_name(std::string_view subject,
                               std::string_view extension) {
  const std::string stem = fmt::format("{}-{:%Y%m%d-%H%M%S}", subject,
                                       fmt::localtime(std::time(nullptr)));
  std::string name = stem + std::string(extension);
  for (int attempt = 2; ::access(name.c_str(), F_OK) == 0; ++attempt) {
    name = fmt::format("{}-{}{}", stem, attempt, extension);
  }
  return name;
}

std::string generate_capture_name(std::string_view subject) {
  return generate_file_name(subject, kExtension);
}

}  // namespace gpuprof::cli
