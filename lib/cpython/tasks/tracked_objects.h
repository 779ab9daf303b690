// Finds objects to which nothing known leads, in the garbage collector's lists.
#pragma once

#include <functional>

#include "lib/cpython/interpreters.h"

namespace gpuprof::cpython {

// Visits the objects that the collector tracks, some perhaps twice. Returns
// false if it may have missed any: they are too many, the lists changed too
// fast, or the build is free-threaded and has none.
[[nodiscard]] bool visit_tracked_objects(
    const Objects& objects, const Interpreter& interpreter,
    const std::function<void(Address object, Address type)>& visit);

}  // namespace gpuprof::cpython
