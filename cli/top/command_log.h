#pragma once

#include <string>
#include <string_view>

#include "lib/os/file.h"

namespace gpuprof::top {

// A new file for the output of a command that is shown on the screen. It has a
// name, so that the output outlasts a gpuprof that is killed.
class CommandLog {
 public:
  // Throws Error if no file can be made.
  explicit CommandLog(std::string_view program);
  CommandLog(const CommandLog&) = delete;
  CommandLog& operator=(const CommandLog&) = delete;
  // Says where the output is, or removes the file if there was none.
  ~CommandLog();

  const os::Fd& file() const { return file_; }

 private:
  std::string path_;
  os::Fd file_;
};

}  // namespace gpuprof::top
