#pragma once

#include <string>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::report {

// A file that takes its name only once it is whole, so that a failure leaves
// what had that name before. Pipes and devices are written in place.
class PendingFile {
 public:
  // Throws Error if `path` cannot be written.
  explicit PendingFile(std::string path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  int fd() const { return file_.get(); }

  // Throws Error. Later calls do nothing.
  void publish();

 private:
  bool open_beside(const std::string& target);

  std::string path_;
  std::string target_;     // Empty if there is nothing to rename.
  std::string temporary_;  // Empty while the file has no name.
  os::Fd file_;
};

// Describes the failure in errno.
Error write_error(const std::string& path);

}  // namespace gpuprof::report
