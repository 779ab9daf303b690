#include "daemon/store/spool.h"

#include <sys/mman.h>

#include "lib/base/text.h"

namespace gpuprof::store {
namespace {

constexpr off_t kMaxBacklog = 256 << 20;
constexpr off_t kMaxRead = 1 << 20;

Error spool_error() {
  return {ErrorCode::kFailed,
          "cannot spool the capture in memory: " + errno_text(errno),
          "check that the host has free memory and descriptors"};
}

}  // namespace

Spool::Spool() : file_(::memfd_create("gpuprof-spool", MFD_CLOEXEC)) {
  if (!file_) throw spool_error();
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
    throw spool_error();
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
  std::string bytes(std::min(written_ - taken_, kMaxRead), '\0');
  if (::pread(file_.get(), bytes.data(), bytes.size(), taken_) !=
      std::ssize(bytes)) {
    throw spool_error();
  }
  taken_ += std::ssize(bytes);
  return bytes;
}

}  // namespace gpuprof::store
