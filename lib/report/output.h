#pragma once

#include <fmt/core.h>

#include <exception>
#include <memory>
#include <string>

#include "lib/report/pending_file.h"

namespace gpuprof::report {

// The reader has gone away, as `head` does. The command ends quietly.
class ClosedPipe : public std::exception {};

// A buffered destination that reports every failure, by Error or ClosedPipe.
class Output {
 public:
  enum class Encoding { kPlain, kGzip };

  // An empty path, or "-", is the standard output.
  explicit Output(const std::string& path = {},
                  Encoding encoding = Encoding::kPlain);
  // Appends to `text` instead.
  explicit Output(std::string* text);
  Output(Output&&) noexcept;
  ~Output();

  bool is_terminal() const { return ::isatty(fd()) == 1; }

  void write(std::string_view text);

  template <typename... Arguments>
  void print(fmt::format_string<Arguments...> format,
             Arguments&&... arguments) {
    write(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  // A file appears, or replaces the old one, at the first flush. What is
  // written after the last flush is lost.
  void flush();

 private:
  class Gzip;

  int fd() const { return file_ ? file_->fd() : STDOUT_FILENO; }
  void drain(bool is_end);

  std::string name_;
  std::unique_ptr<PendingFile> file_;
  std::unique_ptr<Gzip> gzip_;
  std::string* text_ = nullptr;
  std::string buffer_;
};

}  // namespace gpuprof::report
