#pragma once

#include <optional>
#include <string>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::cli {

// The file that a capture streams into.
class CaptureFile {
 public:
  // Throws Error now if the path is unwritable. An existing file stays as it is
  // until the first bytes come.
  explicit CaptureFile(std::string path);
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;
  // Removes the file if we created it and nothing came.
  ~CaptureFile();

  // When the disk fills, moves the capture to the temporary directory and goes
  // on there. Throws Error if that fails too; what was written until then
  // stays.
  void append(std::string_view bytes);

  // Where the capture is now.
  const std::string& path() const { return path_; }
  bool is_empty() const { return size_ == 0; }
  bool can_be_read_back() const { return is_regular_; }

  // Why it is not where it was asked for.
  const std::optional<Error>& why_moved() const { return why_moved_; }

 private:
  bool move_to_temporary(std::string_view pending);

  std::string path_;
  os::Fd file_;
  bool created_ = false;
  bool is_regular_ = false;
  off_t size_ = 0;
  std::optional<Error> why_moved_;
};

// A name in the working directory that is not taken.
std::string generate_capture_name(std::string_view subject);
std::string generate_file_name(std::string_view subject,
                               std::string_view extension);

}  // namespace gpuprof::cli
