#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/sampling/modules/module_catalog.h"

namespace gpuprof::sampling {

// The calls of modules on one thread's stack. It belongs to whichever thread
// may use that thread's StackReaders.
class ModuleCalls {
 public:
  using Readers = std::span<const std::unique_ptr<cpython::StackReader>>;

  // To be called as soon as the stacks have been read. See
  // ModuleCatalog::sight().
  void sight(Readers readers, ModuleCatalog& catalog, Nanos moving_since = 0);
  // For a thread that has not run: its modules may have names by now.
  void sight_again_if_outdated(Readers readers, ModuleCatalog& catalog) {
    if (generation_ != catalog.generation()) sight(readers, catalog);
  }

  // Names what was sighted among the first `depth` frames. Returns the first
  // frame whose call has changed, if there is one.
  std::optional<std::size_t> name(std::size_t depth, ModuleCatalog& catalog);

  std::vector<ModuleCall> calls_from(std::size_t frame) const {
    return {std::ranges::lower_bound(calls_, frame, {}, &ModuleCall::frame),
            calls_.end()};
  }

 private:
  std::vector<std::pair<std::size_t, ModuleCatalog::Sighting>> sightings_;
  bool is_named_ = true;
  std::uint64_t generation_ = 0;
  std::vector<ModuleCall> calls_;
};

}  // namespace gpuprof::sampling
