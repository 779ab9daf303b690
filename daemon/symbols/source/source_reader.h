#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "daemon/symbols/source/source_file.h"
#include "daemon/symbols/source/source_origin.h"

namespace gpuprof::symbols {

// Reads source files in the background. A file system may hang for ever, so
// that is done by detached threads, "source", which end when they have nothing
// to read. The object itself belongs to one thread.
class SourceReader {
 public:
  struct Result {
    std::uint32_t process = 0;
    std::string path;
    std::shared_ptr<const SourceFile> file;  // Null if it may not be quoted.
  };

  SourceReader();
  SourceReader(const SourceReader&) = delete;
  SourceReader& operator=(const SourceReader&) = delete;
  ~SourceReader();

  void request(std::uint32_t process,
               std::shared_ptr<const SourceOrigin> origin, std::string path);

  // Those since the last call. It waits up to `timeout` for the rest.
  std::vector<Result> take_results(Nanos timeout);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace gpuprof::symbols
