#include "cli/export/output.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::cli {

Error write_error(const std::string& path) {
  const int error = errno;
  return Error(ErrorCode::kFailed,
               fmt::format("cannot write {}: {}", path, errno_text(error)),
               error == ENOSPC || error == EDQUOT || error == EFBIG
                   ? "free some space, or pass -o with a path on another disk"
                   : "pass -o with a file in a directory that you can write");
}

Output::Output(const std::string& path) : name_(path) {
  if (path.empty() || path == "-") {
    name_ = "the standard output";
    return;
  }
  file_ = os::open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (!file_) throw write_error(path);
}

void Output::write(std::string_view text) {
  constexpr std::size_t kBufferBytes = 1 << 16;
  buffer_ += text;
  if (buffer_.size() >= kBufferBytes) flush();
}

void Output::flush() {
  if (!os::write_all(file_ ? file_.get() : STDOUT_FILENO, buffer_)) {
    if (errno == EPIPE) throw ClosedPipe();
    throw write_error(name_);
  }
  buffer_.clear();
}

}  // namespace gpuprof::cli
