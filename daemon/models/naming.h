#pragma once

#include <span>

#include "daemon/models/module_graph.h"
#include "daemon/models/module_index.h"

namespace gpuprof::models {

// Decides which modules are the roots of models, and names the rest from there
// as named_modules() does, but without the keys of wrappers. A module is left
// out if none holds it and it has nothing of its own, as a loss function.
// Models that `previous` has keep what they are called.
ModuleIndex name_modules(std::span<const ModuleNode> nodes,
                         const ModuleIndex& previous);

}  // namespace gpuprof::models
