#include "lib/frameworks/gpu_names.h"

#include <algorithm>
#include <cctype>

#include "lib/frameworks/frame_rules.h"

namespace gpuprof::frameworks {

GpuWork work_of(std::string_view name) {
  const auto has = [name](std::string_view part) {
    return name.find(part) != name.npos;
  };
  if (std::ranges::any_of(kDeepEpNamespaces, has) &&
      std::ranges::any_of(kDeepEpKernels, has)) {
    return GpuWork::kCommunication;
  }
  if (const GpuWork* work = first_match(kGpuWork, name)) return *work;
  return is_amd_copy(name) || is_amd_memset(name) ? GpuWork::kMemory
                                                  : GpuWork::kCompute;
}

bool is_amd_copy(std::string_view kernel) {
  return kernel.starts_with("CopyHostTo") || kernel.starts_with("CopyDeviceTo");
}

bool is_amd_memset(std::string_view kernel) {
  return kernel.starts_with("FillBuffer");
}

bool is_copy_to_pageable_memory(std::string_view copy) {
  return copy.ends_with("-> Pageable)");
}

bool is_upload_from_pageable_memory(std::string_view copy) {
  return copy.ends_with("(Pageable -> Device)");
}

ApiCall api_call_of(std::string_view function) {
  const auto has = [function](std::string_view part) {
    return function.find(part) != function.npos;
  };
  if (has("Synchronize")) return ApiCall::kSync;
  if (has("Memcpy")) {
    return has("Async") ? ApiCall::kAsyncCopy : ApiCall::kBlockingCopy;
  }
  return (has("Launch") && !has("HostFunc")) || has("Memset") ? ApiCall::kLaunch
                                                              : ApiCall::kOther;
}

bool is_driver_call(std::string_view function) {
  return function.starts_with("cu") && !function.starts_with("cuda");
}

std::string without_common_namespaces(std::string kernel) {
  for (const std::string_view scope :
       {"(anonymous namespace)::", "at::native::", "at::", "c10::", "std::"}) {
    for (std::size_t at = 0; (at = kernel.find(scope, at)) != kernel.npos;) {
      const bool in_word =
          at > 0 &&
          (std::isalnum(static_cast<unsigned char>(kernel[at - 1])) != 0 ||
           kernel[at - 1] == '_');
      if (in_word) {
        ++at;
      } else {
        kernel.erase(at, scope.size());
      }
    }
  }
  return kernel;
}

}  // namespace gpuprof::frameworks
