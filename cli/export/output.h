#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::cli {

// The reader has gone away, as `head` does. The command ends quietly.
class ClosedPipe : public std::exception {};

// A buffered destination that reports every failure, by Error or ClosedPipe.
class Output {
 public:
  // An empty path, or "-", is the standard output.
  explicit Output(const std::string& path = {});

  void write(std::string_view text);

  template <typename... Arguments>
  void print(fmt::format_string<Arguments...> format,
             Arguments&&... arguments) {
    write(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  // What is written after the last flush is lost.
  void flush();

 private:
  std::string name_;
  os::Fd file_;
  std::string buffer_;
};

// Describes the failure in errno.
Error write_error(const std::string& path);

}  // namespace gpuprof::cli
