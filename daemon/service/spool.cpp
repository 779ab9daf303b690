#include "daemon/service/spool.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "lib/base/text.h"

namespace gpuprof::service {
namespace {

constexpr off_t kMaxBacklog = 256 << 20;
constexpr off_t kMaxPiece = 1 << 20;

os::Fd create_nameless(const std::string& directory) {
  if (directory.empty()) {
    return os::Fd(::memfd_create("gpuprof-spool", MFD_CLOEXEC));
  }
  // Not O_TMPFILE, which network file systems lack.
  std::string path = directory + "/spool-XXXXXX";
  os::Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (file) ::unlink(path.c_str());
  return file;
}

Error spool_error(const std::string& place) {
  return {ErrorCode::kFailed,
          fmt::format("cannot spool the capture in {}: {}", place,
                      errno_text(errno)),
          "free some space there, or give gpuprofd another --state-dir"};
}

}  // namespace

Spool::Spool(const std::string& directory)
    : place_(directory.empty() ? "memory" : directory),
      file_(create_nameless(directory)) {
  if (!file_) throw spool_error(place_);
}

void Spool::append(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (written_ - taken_ > kMaxBacklog) {
    throw Error(ErrorCode::kFailed,
                "the capture was ended because its client stopped reading it",
                "do not suspend gpuprof during a long capture");
  }
  // The file starts over whenever the client has caught up.
  if (taken_ == written_ && ::ftruncate(file_.get(), 0) == 0) {
    taken_ = written_ = 0;
  }
  if (::lseek(file_.get(), written_, SEEK_SET) < 0 ||
      !os::write_all(file_.get(), bytes)) {
    throw spool_error(place_);
  }
  written_ += std::ssize(bytes);
  changed_.notify_one();
}

void Spool::close(std::optional<Error> failure) {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  failure_ = std::move(failure);
  changed_.notify_one();
}

std::optional<std::string> Spool::take(Nanos timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::nanoseconds(timeout),
                    [this] { return closed_ || taken_ < written_; });
  if (closed_ && taken_ == written_) {
    if (failure_) throw Error(*failure_);
    return std::nullopt;
  }
  std::string bytes(std::min(written_ - taken_, kMaxPiece), '\0');
  if (::pread(file_.get(), bytes.data(), bytes.size(), taken_) !=
      std::ssize(bytes)) {
    throw spool_error(place_);
  }
  taken_ += std::ssize(bytes);
  return bytes;
}

}  // namespace gpuprof::service
