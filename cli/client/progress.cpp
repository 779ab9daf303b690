#include "cli/client/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

constexpr Nanos kCells = 24;

bool replace_line(const std::string& text) {
  return os::write_all(STDERR_FILENO, "\r" + text + "\x1b[K");
}

}  // namespace

void ProgressBar::draw() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  if (::isatty(STDERR_FILENO) == 0 ||
      (foreground > 0 && foreground != ::getpgrp())) {
    return;
  }

  const Nanos elapsed = now() - start_;
  std::string text;
  if (elapsed < 0) {
    text = fmt::format("Starting in {:.1f} s", to_seconds(-elapsed));
  } else if (duration_ == 0) {
    text = fmt::format("Sampling for {:.1f} s", to_seconds(elapsed));
  } else {
    const Nanos done = std::min(elapsed, duration_);
    text = fmt::format("Sampling [{:<{}}] {:.1f} of {:.1f} s",
                       std::string(done * kCells / duration_, '#'), kCells,
                       to_seconds(done), to_seconds(duration_));
  }
  drawn_ = replace_line(text + " (Ctrl-C ends it early)");
}

void ProgressBar::erase() {
  if (drawn_) drawn_ = !replace_line("");
}

}  // namespace gpuprof::cli
