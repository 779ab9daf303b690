// The runtime's calls about devices, versions and errors.
#include <dlfcn.h>

#include <cstring>
#include <string>
#include <utility>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/runtime/calls.h"

using namespace fakecuda;

namespace {

CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

void describe(cudaDeviceProp& about, int device) {
  const auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    cuDeviceGetAttribute(&value, attribute, device);
    return value;
  };
  about = {};
  std::snprintf(about.name, sizeof about.name, "%s", kDeviceName);
  std::memcpy(&about.uuid, device_uuid(device).data(), sizeof about.uuid);
  about.pciBusID = device + 1;
  about.totalGlobalMem = device_capacity();
  about.major = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  about.warpSize = get(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  about.multiProcessorCount = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  about.maxThreadsPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  about.maxThreadsPerMultiProcessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  about.maxBlocksPerMultiProcessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  about.maxThreadsDim[0] = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X);
  about.maxThreadsDim[1] = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y);
  about.maxThreadsDim[2] = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z);
  about.maxGridSize[0] = get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
  about.maxGridSize[1] = get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
  about.maxGridSize[2] = get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
  about.regsPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  about.regsPerMultiprocessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  about.sharedMemPerBlock =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  about.sharedMemPerBlockOptin =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  about.sharedMemPerMultiprocessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  about.l2CacheSize = get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  about.unifiedAddressing = get(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING);
}

}  // namespace

cudaError_t cudaGetLastError() {
  return std::exchange(last_error, cudaSuccess);
}
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) {
  return cudaGetErrorString(error);
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  cuGetErrorString(static_cast<CUresult>(error), &text);
  return text;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDA_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}

// PyTorch looks up many functions at once, and refuses to go on if one is
// missing.
cudaError_t cudaGetDriverEntryPointByVersion(
    const char* symbol, void** funcPtr, unsigned, unsigned long long,
    cudaDriverEntryPointQueryResult* driverStatus) {
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *funcPtr = ::dlsym(driver, (std::string(symbol) + "_v2").c_str());
  if (*funcPtr == nullptr) *funcPtr = ::dlsym(driver, symbol);
  if (*funcPtr == nullptr) *funcPtr = reinterpret_cast<void*>(unsupported);
  if (driverStatus != nullptr) *driverStatus = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  return runtime_call(RUNTIME_ID(cudaGetDeviceCount_v3020),
                      [&] { *count = device_count(); });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(RUNTIME_ID(cudaGetDevice_v3020),
                      [&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(RUNTIME_ID(cudaSetDevice_v3020), [&] {
    if (device < 0 || device >= device_count()) return cudaErrorInvalidDevice;
    current_device() = device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return runtime_call(RUNTIME_ID(cudaGetDeviceProperties_v12000),
                      [&] { describe(*prop, device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr,
                                   int device) {
  return runtime_call(RUNTIME_ID(cudaDeviceGetAttribute_v5000), [&] {
    return cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attr),
                                device);
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  return runtime_call(RUNTIME_ID(cudaDeviceGetPCIBusId_v4010), [&] {
    std::snprintf(pciBusId, len, "0000:%02X:00.0", device + 1);
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device,
                                    int peerDevice) {
  return runtime_call(RUNTIME_ID(cudaDeviceCanAccessPeer_v4000),
                      [&] { *canAccessPeer = device != peerDevice ? 1 : 0; });
}

cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) {
  return runtime_call(RUNTIME_ID(cudaDeviceEnablePeerAccess_v4000));
}

extern "C" cudaError_t cudaProfilerStart() {
  return runtime_call(RUNTIME_ID(cudaProfilerStart_v4000));
}

extern "C" cudaError_t cudaProfilerStop() {
  return runtime_call(RUNTIME_ID(cudaProfilerStop_v4000));
}
