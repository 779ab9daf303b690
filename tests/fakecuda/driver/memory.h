// Device and pinned memory. Both are ordinary address space, backed only where
// it is touched.
#pragma once

#include <cuda.h>

#include <optional>

#include "tests/fakecuda/driver/tracing.h"

namespace fakecuda {

// The device that holds `address`, kHost if it is pinned, and nothing if it is
// pageable.
std::optional<int> owner_of(const void* address);

Work copy_work(int from, int to, uint64_t bytes);
Work memset_work(uint64_t bytes);

// Submits a copy through the driver call that suits its direction.
CUresult copy_call(const Work& copy, CUstream stream, bool blocking);
CUresult copy_call(void* destination, const void* source, uint64_t bytes,
                   CUstream stream, bool blocking);

}  // namespace fakecuda
