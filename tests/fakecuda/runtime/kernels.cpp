// Registering and launching kernels. The compiler generates the calls whose
// names start with underscores.
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/streams.h"
#include "tests/fakecuda/runtime/calls.h"

using namespace fakecuda;

namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<const void*, CUfunc_st> kernels;
};

CUfunction kernel_of(const void* host_function) {
  static CUfunc_st unregistered{{"unregistered_kernel", default_kernel_ns()}};
  if (forked()) return &unregistered;
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.kernels.find(host_function);
  return entry != registry.kernels.end() ? &entry->second : &unregistered;
}

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// A stack, since working out a kernel's arguments may launch another.
thread_local std::vector<Configuration> configurations;

}  // namespace

cudaError_t fakecuda::launch_kernel(uint32_t id, CUfunction kernel, dim3 grid,
                                    dim3 block, size_t shared_bytes,
                                    cudaStream_t stream) {
  const auto launch = [&] {
    return cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y,
                          block.z, shared_bytes, stream, nullptr, nullptr);
  };
  return runtime_call(id, launch, kernel->name);
}

extern "C" {

void** __cudaRegisterFatBinary(void*) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void**, const char* host_function, char*,
                            const char* name) {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  registry.kernels[host_function] = {{name, default_kernel_ns()}};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block,
                                       size_t* shared_bytes,
                                       cudaStream_t* stream) {
  const Configuration& latest = configurations.back();
  *grid = latest.grid;
  *block = latest.block;
  *shared_bytes = latest.shared_bytes;
  *stream = latest.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(CUfunction* kernel, const void* host_function) {
  *kernel = kernel_of(host_function);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(CUfunction kernel, dim3 grid, dim3 block, void**,
                               size_t shared_bytes, cudaStream_t stream) {
  return launch_kernel(RUNTIME_ID(__cudaLaunchKernel_v13000), kernel, grid,
                       block, shared_bytes, stream);
}

}  // extern "C"

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim,
                             void**, size_t sharedMem, cudaStream_t stream) {
  return launch_kernel(RUNTIME_ID(cudaLaunchKernel_v7000), kernel_of(func),
                       gridDim, blockDim, sharedMem, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config,
                                const void* func, void**) {
  CUfunction kernel = kernel_of(func);
  const auto launch = [&] {
    const dim3 grid = config->gridDim;
    const dim3 block = config->blockDim;
    const auto shared_bytes = static_cast<unsigned>(config->dynamicSmemBytes);
    const CUlaunchConfig translated{
        grid.x,  grid.y,       grid.z,         block.x, block.y,
        block.z, shared_bytes, config->stream, nullptr, 0};
    return cuLaunchKernelEx(&translated, kernel, nullptr, nullptr);
  };
  return runtime_call(RUNTIME_ID(cudaLaunchKernelExC_v11060), launch,
                      kernel->name);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void*) {
  return runtime_call(RUNTIME_ID(cudaFuncGetAttributes_v3020), [&] {
    *attr = {};
    attr->maxThreadsPerBlock = 1024;
    attr->numRegs = 32;
    attr->ptxVersion = attr->binaryVersion = 80;
    attr->maxDynamicSharedSizeBytes = 48 << 10;
  });
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
  return runtime_call(RUNTIME_ID(cudaFuncSetAttribute_v9000));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* numBlocks, const void*, int, size_t, unsigned) {
  return runtime_call(
      RUNTIME_ID(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_v7000),
      [&] { *numBlocks = 2; });
}
