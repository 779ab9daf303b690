#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "daemon/symbols/source/source_origin.h"
#include "lib/os/proc/process.h"

namespace gpuprof::sampling {

// Takes from /proc what is needed to read a process's source later, and touches
// no file of the process's own. It belongs to the Scout.
class SourceOrigins {
 public:
  // Null if something is unknown. The result counts only if the process still
  // runs the same program afterwards.
  std::shared_ptr<const symbols::SourceOrigin> of(const os::Process& process);

 private:
  std::shared_ptr<const symbols::SourceRoot> root_of(
      const os::Process& process);

  // By mount namespace and path, so that a job's processes share descriptors.
  std::map<std::pair<std::string, std::string>,
           std::weak_ptr<const symbols::SourceRoot>>
      roots_;
};

}  // namespace gpuprof::sampling
