// The runtime's calls that allocate, copy and fill.
#include "tests/fakecuda/driver/memory.h"

#include <bit>

#include "tests/fakecuda/runtime/calls.h"

using namespace fakecuda;

namespace {

CUdeviceptr address(const void* pointer) {
  return std::bit_cast<CUdeviceptr>(pointer);
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return runtime_call(RUNTIME_ID(cudaMalloc_v3020), [&] {
    CUdeviceptr allocated = 0;
    const CUresult result = cuMemAlloc(&allocated, size);
    *devPtr = std::bit_cast<void*>(allocated);
    return result;
  });
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  return runtime_call(RUNTIME_ID(cudaMallocAsync_v11020), [&] {
    CUdeviceptr allocated = 0;
    const CUresult result = cuMemAllocAsync(&allocated, size, hStream);
    *devPtr = std::bit_cast<void*>(allocated);
    return result;
  });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  return runtime_call(RUNTIME_ID(cudaHostAlloc_v3020),
                      [&] { return cuMemHostAlloc(pHost, size, flags); });
}

cudaError_t cudaFree(void* devPtr) {
  return runtime_call(RUNTIME_ID(cudaFree_v3020),
                      [&] { return cuMemFree(address(devPtr)); });
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return runtime_call(RUNTIME_ID(cudaFreeAsync_v11020),
                      [&] { return cuMemFreeAsync(address(devPtr), hStream); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return runtime_call(RUNTIME_ID(cudaFreeHost_v3020),
                      [&] { return cuMemFreeHost(ptr); });
}

cudaError_t cudaHostRegister(void*, size_t, unsigned) {
  return runtime_call(RUNTIME_ID(cudaHostRegister_v4000));
}

cudaError_t cudaHostUnregister(void*) {
  return runtime_call(RUNTIME_ID(cudaHostUnregister_v4000));
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return runtime_call(RUNTIME_ID(cudaMemGetInfo_v3020),
                      [&] { return cuMemGetInfo(free, total); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                     const void* ptr) {
  return runtime_call(RUNTIME_ID(cudaPointerGetAttributes_v4000), [&] {
    *attributes = {};
    const std::optional<int> owner = owner_of(ptr);
    if (!owner) return;
    attributes->type =
        *owner == kHost ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = *owner == kHost ? 0 : *owner;
    attributes->devicePointer = const_cast<void*>(ptr);
    if (*owner == kHost) attributes->hostPointer = attributes->devicePointer;
  });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count,
                       cudaMemcpyKind) {
  return runtime_call(RUNTIME_ID(cudaMemcpy_v3020), [&] {
    return copy_call(dst, src, count, nullptr, true);
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count,
                            cudaMemcpyKind, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaMemcpyAsync_v3020), [&] {
    return copy_call(dst, src, count, stream, false);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int, const void* src, int,
                                size_t count, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaMemcpyPeerAsync_v4000), [&] {
    return copy_call(dst, src, count, stream, false);
  });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return runtime_call(RUNTIME_ID(cudaMemset_v3020), [&] {
    return cuMemsetD8(address(devPtr), value, count);
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count,
                            cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaMemsetAsync_v3020), [&] {
    return cuMemsetD8Async(address(devPtr), value, count, stream);
  });
}

// Pools keep nothing: cudaFreeAsync gives memory straight back.
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* memPool, int device) {
  return runtime_call(RUNTIME_ID(cudaDeviceGetDefaultMemPool_v11020), [&] {
    *memPool = static_cast<cudaMemPool_t>(context_of(device));
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr attr,
                                    void* value) {
  return runtime_call(RUNTIME_ID(cudaMemPoolGetAttribute_v11020), [&] {
    if (attr < cudaMemPoolAttrReleaseThreshold) {
      *static_cast<int*>(value) = 0;
    } else {
      *static_cast<uint64_t*>(value) = 0;
    }
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return runtime_call(RUNTIME_ID(cudaMemPoolSetAttribute_v11020));
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t, const cudaMemAccessDesc*,
                                 size_t) {
  return runtime_call(RUNTIME_ID(cudaMemPoolSetAccess_v11020));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) {
  return runtime_call(RUNTIME_ID(cudaMemPoolTrimTo_v11020));
}
