// What the names of kernels, copies and calls of CUDA or HIP mean.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuprof::frameworks {

enum class GpuWork : std::uint8_t { kCompute, kCommunication, kMemory };

// By the demangled name of a kernel, a copy or a memset.
GpuWork work_of(std::string_view name);

// Some traces of AMD's GPUs file these under kernels.
bool is_amd_copy(std::string_view kernel);
bool is_amd_memset(std::string_view kernel);

// The call that asks for such a copy waits for it, whatever its name says.
bool is_copy_to_pageable_memory(std::string_view copy);

// The call stages it through a pinned buffer, and returns only after that.
bool is_upload_from_pageable_memory(std::string_view copy);

enum class ApiCall : std::uint8_t {
  kLaunch,  // Of a kernel, a graph or a memset.
  kBlockingCopy,
  kAsyncCopy,
  kSync,
  kOther,
};

ApiCall api_call_of(std::string_view function);

// Whether it is of CUDA's driver API, rather than of a runtime.
bool is_driver_call(std::string_view function);

// PyTorch's kernels have names of a thousand characters, many of them these.
std::string without_common_namespaces(std::string kernel);

}  // namespace gpuprof::frameworks
