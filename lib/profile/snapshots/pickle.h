// Reads a pickle as data. It knows no opcode that imports, calls or builds an
// object, so nothing in a file can ever be run.
#pragma once

#include <string_view>

#include "lib/profile/snapshots/values.h"
#include "lib/profile/traces/json/input.h"

namespace gpuprof::profile::snapshots {

// Of protocol 2 or later.
bool may_begin_pickle(std::string_view head);

// Returns the pickle's object. Throws Error if it is not plain data, is damaged
// or is past the limits.
Value read_pickle(traces::Input& input, Values& values);

}  // namespace gpuprof::profile::snapshots
