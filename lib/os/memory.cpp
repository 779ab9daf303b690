#include "lib/os/memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>

#include "lib/arch/cpu.h"

namespace gpuprof::os {
namespace {

iovec remote_range(Address address, std::size_t size) {
  return {.iov_base = std::bit_cast<void*>(address), .iov_len = size};
}

}  // namespace

void Memory::read_all(std::span<ReadRequest> requests) {
  for (ReadRequest& request : requests) {
    request.done = read(request.address, request.into);
  }
}

std::size_t RemoteMemory::read_some(Address address,
                                    std::span<std::byte> into) {
  const iovec local{.iov_base = into.data(), .iov_len = into.size()};
  const iovec remote = remote_range(address, into.size());
  return std::max<ssize_t>(::process_vm_readv(pid_, &local, 1, &remote, 1, 0),
                           0);
}

// The kernel looks up and pins each remote range's pages anew, which costs more
// than copying a page. So a request that follows another in the same page
// shares its range, and the bytes between them are thrown away.
std::size_t RemoteMemory::gather(std::span<const ReadRequest> requests) {
  thread_local std::array<std::byte, arch::kMinPageSize> unwanted;
  local_.clear();
  remote_.clear();
  ends_.clear();
  Address end = 0;
  std::size_t total = 0;
  for (const ReadRequest& request : requests) {
    if (local_.size() + 2 > IOV_MAX) break;
    const std::size_t size = request.into.size();
    const Address gap = request.address - end;
    if (!remote_.empty() && remote_.back().iov_len > 0 && size > 0 &&
        gap < arch::kMinPageSize &&
        request.address / arch::kMinPageSize ==
            (end - 1) / arch::kMinPageSize) {
      if (gap > 0) {
        local_.push_back({.iov_base = unwanted.data(), .iov_len = gap});
      }
      remote_.back().iov_len += gap + size;
      total += gap;
    } else {
      remote_.push_back(remote_range(request.address, size));
    }
    local_.push_back({.iov_base = request.into.data(), .iov_len = size});
    ends_.push_back(total += size);
    end = request.address + size;
  }
  return ends_.size();
}

void RemoteMemory::read_all(std::span<ReadRequest> requests) {
  while (!requests.empty()) {
    const std::size_t count = gather(requests);
    const std::size_t bytes =
        std::max<ssize_t>(::process_vm_readv(pid_, local_.data(), local_.size(),
                                             remote_.data(), remote_.size(), 0),
                          0);

    // The kernel stops at the first failure, so go on from the one after it.
    std::size_t served = 0;
    while (served < count) {
      const bool done = requests[served].done = bytes >= ends_[served];
      ++served;
      if (!done) break;
    }
    requests = requests.subspan(served);
  }
}

}  // namespace gpuprof::os
