#include "lib/os/memory.h"

#include <algorithm>
#include <bit>
#include <climits>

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

void RemoteMemory::read_all(std::span<ReadRequest> requests) {
  while (!requests.empty()) {
    const std::size_t count = std::min<std::size_t>(requests.size(), IOV_MAX);
    local_.resize(count);
    remote_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::span<std::byte> into = requests[i].into;
      local_[i] = {.iov_base = into.data(), .iov_len = into.size()};
      remote_[i] = remote_range(requests[i].address, into.size());
    }
    std::size_t bytes =
        std::max<ssize_t>(::process_vm_readv(pid_, local_.data(), count,
                                             remote_.data(), count, 0),
                          0);

    // The kernel stops at the first failure, so go on from the one after it.
    std::size_t served = 0;
    while (served < count) {
      ReadRequest& request = requests[served++];
      request.done = bytes >= request.into.size();
      if (!request.done) break;
      bytes -= request.into.size();
    }
    requests = requests.subspan(served);
  }
}

}  // namespace gpuprof::os
