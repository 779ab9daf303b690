#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "daemon/symbols/source/source_file.h"
#include "daemon/symbols/source/source_origin.h"

namespace gpuprof::symbols {

// Reads targets' source files. A target chooses the paths, so each is opened in
// its root and with its rights, even if the text is known from another target.
// Safe from any thread.
class SourceCache {
 public:
  // Null unless it is a text file of moderate size that has not changed since
  // the process started. On a file system that hangs, it never returns.
  std::shared_ptr<const SourceFile> read(const SourceOrigin& origin,
                                         const std::string& path);

 private:
  // The device, the inode and the time of its last change.
  using Version = std::tuple<dev_t, ino_t, Nanos>;

  std::shared_ptr<const SourceFile> read_relative(const SourceOrigin& origin,
                                                  const std::string& path);
  std::shared_ptr<const SourceFile> read_absolute(const SourceOrigin& origin,
                                                  const std::string& path);
  std::shared_ptr<const SourceFile> keep(const Version& version,
                                         SourceFile file);

  std::mutex mutex_;
  std::map<Version, std::shared_ptr<const SourceFile>> files_;
  std::size_t bytes_ = 0;
};

}  // namespace gpuprof::symbols
