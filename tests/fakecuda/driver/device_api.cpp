// The driver's calls about devices, contexts and modules.
#include <cstring>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/calls.h"
#include "tests/fakecuda/driver/streams.h"

using namespace fakecuda;

namespace {

CUresult check(CUdevice device) {
  return device >= 0 && device < device_count() ? CUDA_SUCCESS
                                                : CUDA_ERROR_INVALID_DEVICE;
}

// Those of an A100, so that libraries choose kernels as they would on one.
int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 8;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 64;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 108;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 5120;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return 65536;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return 163 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return 164 << 10;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 1'400'000;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 40 << 20;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 1;
    default:
      return 0;
  }
}

}  // namespace

CUresult cuInit(unsigned) {
  return driver_call(DRIVER_ID(cuInit), [] {});
}

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** pStr) {
  switch (error) {
    case CUDA_SUCCESS:
      *pStr = "no error";
      break;
    case CUDA_ERROR_OUT_OF_MEMORY:
      *pStr = "out of memory";
      break;
    case CUDA_ERROR_NOT_INITIALIZED:
      *pStr = "initialization error";
      break;
    case CUDA_ERROR_INVALID_DEVICE:
      *pStr = "invalid device ordinal";
      break;
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
      *pStr = "operation not permitted when stream is capturing";
      break;
    default:
      *pStr = "operation not supported by fakecuda";
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  // As documented, and unlike the other calls here, it does not imply cuInit().
  if (!initialised() || forked()) return CUDA_ERROR_NOT_INITIALIZED;
  return driver_call(DRIVER_ID(cuDeviceGetCount),
                     [&] { *count = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call(DRIVER_ID(cuDeviceGet),
                     [&] { return check(*device = ordinal); });
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib,
                              CUdevice dev) {
  return driver_call(DRIVER_ID(cuDeviceGetAttribute), [&] {
    *pi = attribute_value(attrib);
    return check(dev);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned* flags,
                                    int* active) {
  *flags = 0;
  *active = 0;
  // PyTorch asks this in order not to initialise CUDA by accident.
  if (!initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  return driver_call(DRIVER_ID(cuDevicePrimaryCtxGetState), [&] {
    *active = dev == current_device() || has_streams(dev) ? 1 : 0;
    return check(dev);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return driver_call(DRIVER_ID(cuDevicePrimaryCtxRetain), [&] {
    if (check(dev) == CUDA_SUCCESS) {
      *pctx = static_cast<CUcontext>(context_of(dev));
    }
    return check(dev);
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return driver_call(DRIVER_ID(cuCtxGetCurrent), [&] {
    *pctx = static_cast<CUcontext>(context_of(current_device()));
  });
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return driver_call(DRIVER_ID(cuCtxSetCurrent), [&] {
    current_device() = ctx != nullptr ? ctx->device : 0;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call(DRIVER_ID(cuCtxGetDevice),
                     [&] { *device = current_device(); });
}

CUresult cuCtxGetLimit(size_t* pvalue, CUlimit) {
  return driver_call(DRIVER_ID(cuCtxGetLimit), [&] { *pvalue = 0; });
}

CUresult cuCtxSetLimit(CUlimit, size_t) {
  return driver_call(DRIVER_ID(cuCtxSetLimit), [] {});
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  static char anything;
  return driver_call(DRIVER_ID(cuModuleLoadData),
                     [&] { *module = reinterpret_cast<CUmodule>(&anything); });
}

CUresult cuModuleUnload(CUmodule) {
  return driver_call(DRIVER_ID(cuModuleUnload), [] {});
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule, const char* name) {
  return driver_call(DRIVER_ID(cuModuleGetFunction), [&] {
    *hfunc = new CUfunc_st{{::strdup(name), default_kernel_ns()}};
  });
}

CUresult cuFuncGetAttribute(int* pi, CUfunction_attribute attrib, CUfunction) {
  return driver_call(DRIVER_ID(cuFuncGetAttribute), [&] {
    *pi = 0;
    if (attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) *pi = 1024;
    if (attrib == CU_FUNC_ATTRIBUTE_NUM_REGS) *pi = 32;
  });
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return driver_call(DRIVER_ID(cuFuncSetAttribute), [] {});
}

CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) {
  return driver_call(DRIVER_ID(cuFuncSetCacheConfig), [] {});
}
