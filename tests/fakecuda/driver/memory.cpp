#include "tests/fakecuda/driver/memory.h"

#include <sys/mman.h>

#include <bit>
#include <map>
#include <mutex>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/calls.h"
#include "tests/fakecuda/driver/streams.h"

namespace fakecuda {
namespace {

constexpr uint64_t kLatencyNs = 1000;
constexpr uint64_t kBusBytesPerNs = 20;
// The driver stages pageable memory in a pinned buffer of its own.
constexpr uint64_t kPageableBytesPerNs = 8;
constexpr uint64_t kDeviceBytesPerNs = 500;

struct Allocation {
  uint64_t bytes;
  int device;
};

struct Memory {
  std::mutex mutex;
  std::map<CUdeviceptr, Allocation> allocations;
  std::map<int, uint64_t> used;
};

Memory& memory() { return immortal<Memory>(); }
void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

void report(bool released, bool asynchronous, CUdeviceptr address,
            const Allocation& allocation) {
  if (Tracer* listener = tracer()) {
    listener->on_memory({released, asynchronous, allocation.device, address,
                         allocation.bytes, current_correlation()});
  }
}

CUresult allocate(CUdeviceptr* address, uint64_t bytes, int device,
                  bool asynchronous) {
  *address = 0;
  if (bytes == 0) return CUDA_SUCCESS;
  {
    const std::lock_guard lock(memory().mutex);
    uint64_t& used = memory().used[device];
    if (device != kHost && bytes > device_capacity() - used) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    void* mapped = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    used += bytes;
    *address = std::bit_cast<CUdeviceptr>(mapped);
    memory().allocations[*address] = {bytes, device};
  }
  report(false, asynchronous, *address, {bytes, device});
  return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address, bool asynchronous) {
  if (address == 0) return CUDA_SUCCESS;
  if (!asynchronous) wait_for_all_devices();
  std::unique_lock lock(memory().mutex);
  const auto entry = memory().allocations.extract(address);
  if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
  memory().used[entry.mapped().device] -= entry.mapped().bytes;
  lock.unlock();
  report(true, asynchronous, address, entry.mapped());
  ::munmap(pointer(address), entry.mapped().bytes);
  return CUDA_SUCCESS;
}

uint32_t copy_id(const Work& copy, bool blocking) {
  if (copy.from == kHost && copy.to == kHost) {
    return blocking ? DRIVER_ID(cuMemcpy) : DRIVER_ID(cuMemcpyAsync);
  }
  if (copy.from == kHost) {
    return blocking ? DRIVER_ID(cuMemcpyHtoD_v2)
                    : DRIVER_ID(cuMemcpyHtoDAsync_v2);
  }
  if (copy.to == kHost) {
    return blocking ? DRIVER_ID(cuMemcpyDtoH_v2)
                    : DRIVER_ID(cuMemcpyDtoHAsync_v2);
  }
  if (copy.from == copy.to) {
    return blocking ? DRIVER_ID(cuMemcpyDtoD_v2)
                    : DRIVER_ID(cuMemcpyDtoDAsync_v2);
  }
  return blocking ? DRIVER_ID(cuMemcpyPeer) : DRIVER_ID(cuMemcpyPeerAsync);
}

void set_bytes(CUdeviceptr address, uint8_t value, uint64_t bytes,
               CUstream stream) {
  Work work = memset_work(bytes);
  work.destination = pointer(address);
  work.value = value;
  submit(work, stream);
}

}  // namespace

std::optional<int> owner_of(const void* address) {
  const auto wanted = std::bit_cast<CUdeviceptr>(address);
  const std::lock_guard lock(memory().mutex);
  auto entry = memory().allocations.upper_bound(wanted);
  if (entry == memory().allocations.begin()) return std::nullopt;
  --entry;
  if (wanted - entry->first >= entry->second.bytes) return std::nullopt;
  return entry->second.device;
}

Work copy_work(int from, int to, uint64_t bytes) {
  return {.kind = Work::Kind::kCopy,
          .duration = kLatencyNs +
                      bytes / (from == to ? kDeviceBytesPerNs : kBusBytesPerNs),
          .bytes = bytes,
          .from = from,
          .to = to};
}

Work memset_work(uint64_t bytes) {
  return {.kind = Work::Kind::kMemset,
          .duration = kLatencyNs + bytes / kDeviceBytesPerNs,
          .bytes = bytes};
}

CUresult copy_call(const Work& copy, CUstream stream, bool blocking) {
  return driver_call(copy_id(copy, blocking), [&] {
    submit(copy, stream);
    // Even the asynchronous calls wait for a copy into pageable memory.
    const bool waits = blocking || (copy.to == kHost && !copy.pinned);
    return waits ? synchronize(stream) : CUDA_SUCCESS;
  });
}

CUresult copy_call(void* destination, const void* source, uint64_t bytes,
                   CUstream stream, bool blocking) {
  // Before any lock, which another thread may have held when this process was
  // forked.
  if (const CUresult error = initialise()) return error;
  const std::optional<int> from = owner_of(source);
  const std::optional<int> to = owner_of(destination);
  Work copy = copy_work(from.value_or(kHost), to.value_or(kHost), bytes);
  copy.destination = destination;
  copy.source = source;
  copy.pinned = from == kHost || to == kHost;
  if (!copy.pinned && from.has_value() != to.has_value()) {
    copy.duration = kLatencyNs + bytes / kPageableBytesPerNs;
  }
  return copy_call(copy, stream, blocking);
}

}  // namespace fakecuda

using namespace fakecuda;

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  return driver_call(DRIVER_ID(cuMemAlloc_v2), [&] {
    return allocate(dptr, bytesize, current_device(), false);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* dptr, size_t bytesize, CUstream) {
  return driver_call(DRIVER_ID(cuMemAllocAsync), [&] {
    return allocate(dptr, bytesize, current_device(), true);
  });
}

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned) {
  return driver_call(DRIVER_ID(cuMemHostAlloc), [&] {
    CUdeviceptr address = 0;
    const CUresult result = allocate(&address, bytesize, kHost, false);
    *pp = pointer(address);
    return result;
  });
}

CUresult cuMemFree(CUdeviceptr dptr) {
  return driver_call(DRIVER_ID(cuMemFree_v2),
                     [&] { return release(dptr, false); });
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream) {
  return driver_call(DRIVER_ID(cuMemFreeAsync),
                     [&] { return release(dptr, true); });
}

CUresult cuMemFreeHost(void* p) {
  return driver_call(DRIVER_ID(cuMemFreeHost), [&] {
    return release(std::bit_cast<CUdeviceptr>(p), false);
  });
}

// Virtual memory, as for PyTorch's expandable segments. NVIDIA does not promise
// memory records for it, so there are none.
CUresult cuMemGetAllocationGranularity(size_t* granularity,
                                       const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return driver_call(DRIVER_ID(cuMemGetAllocationGranularity),
                     [&] { *granularity = 2 << 20; });
}

CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t, CUdeviceptr,
                             unsigned long long) {
  return driver_call(DRIVER_ID(cuMemAddressReserve), [&] {
    void* mapped = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *ptr = std::bit_cast<CUdeviceptr>(mapped);
    return mapped == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
  });
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  return driver_call(DRIVER_ID(cuMemAddressFree),
                     [&] { ::munmap(pointer(ptr), size); });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* prop, unsigned long long) {
  return driver_call(DRIVER_ID(cuMemCreate), [&] {
    const std::lock_guard lock(memory().mutex);
    uint64_t& used = memory().used[prop->location.id];
    if (size > device_capacity() - used) return CUDA_ERROR_OUT_OF_MEMORY;
    used += size;
    *handle = std::bit_cast<uint64_t>(new Allocation{size, prop->location.id});
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return driver_call(DRIVER_ID(cuMemRelease), [&] {
    const std::unique_ptr<Allocation> allocation(
        std::bit_cast<Allocation*>(handle));
    const std::lock_guard lock(memory().mutex);
    memory().used[allocation->device] -= allocation->bytes;
  });
}

CUresult cuMemMap(CUdeviceptr ptr, size_t, size_t,
                  CUmemGenericAllocationHandle handle, unsigned long long) {
  return driver_call(DRIVER_ID(cuMemMap), [&] {
    const std::lock_guard lock(memory().mutex);
    memory().allocations[ptr] = *std::bit_cast<Allocation*>(handle);
  });
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  return driver_call(DRIVER_ID(cuMemUnmap), [&] {
    const std::lock_guard lock(memory().mutex);
    auto& all = memory().allocations;
    all.erase(all.lower_bound(ptr), all.lower_bound(ptr + size));
  });
}

CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) {
  return driver_call(DRIVER_ID(cuMemSetAccess), [] {});
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return driver_call(DRIVER_ID(cuMemGetInfo_v2), [&] {
    const std::lock_guard lock(memory().mutex);
    *total = device_capacity();
    *free = *total - memory().used[current_device()];
  });
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
  return copy_call(pointer(dst), pointer(src), ByteCount, nullptr, true);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount,
                       CUstream hStream) {
  return copy_call(pointer(dst), pointer(src), ByteCount, hStream, false);
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
  return driver_call(DRIVER_ID(cuMemsetD8_v2),
                     [&] { set_bytes(dstDevice, uc, N, nullptr); });
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N,
                         CUstream hStream) {
  return driver_call(DRIVER_ID(cuMemsetD8Async),
                     [&] { set_bytes(dstDevice, uc, N, hStream); });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute,
                               CUdeviceptr ptr) {
  return driver_call(DRIVER_ID(cuPointerGetAttribute), [&] {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
      return CUDA_ERROR_NOT_SUPPORTED;
    }
    *static_cast<CUdeviceptr*>(data) = ptr;
    return owner_of(pointer(ptr)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}
