// The part of NCCL that PyTorch's two backends use for collectives. It is
// declared here, since NCCL's header comes only in a wheel of 300 MB.
#include <unistd.h>

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/streams.h"
#include "tests/fakecuda/nccl/communicator.h"

using namespace fakecuda;

namespace {

using Result = int;
constexpr Result kSuccess = 0;
constexpr uint64_t kCollectiveNs = 50'000;

struct UniqueId {
  std::array<char, 128> name;
};

// By ncclDataType_t.
constexpr std::array<size_t, 12> kTypeBytes = {1, 1, 4, 4, 8, 8,
                                               2, 4, 8, 2, 1, 1};

struct Collective {
  const char* kernel;
  uint64_t signature;
  double bus_bytes;
  Communicator* communicator;
  CUstream stream;
  std::vector<Communicator::Exchange> exchanges = {};
};

thread_local int group_depth = 0;
thread_local std::vector<Collective> grouped;

// NCCL hands a kernel's network work to its proxy thread only after the launch
// has returned. So whoever waits for the device inside that launch waits for
// ever.
void launch(const Collective& collective) {
  const auto posted = std::make_shared<std::atomic<bool>>(false);
  Communicator& communicator = *collective.communicator;
  const Gate gate = collective.exchanges.empty()
                        ? communicator.next_gate(collective.signature, posted)
                        : communicator.next_gate(collective.exchanges, posted);
  CUfunc_st kernel{
      {collective.kernel,
       kCollectiveNs + communicator.transfer_ns(collective.bus_bytes), &gate}};
  const CUlaunchConfig config{1,       1, 1, 512, 1, 1, 0, collective.stream,
                              nullptr, 0};
  cuLaunchKernelEx(&config, &kernel, nullptr, nullptr);
  *posted = true;
}

// The sends and receives of a group share one kernel.
Result enqueue(const Collective& collective) {
  if (group_depth == 0) {
    launch(collective);
  } else if (!grouped.empty() && !grouped.back().exchanges.empty() &&
             !collective.exchanges.empty() &&
             grouped.back().communicator == collective.communicator) {
    grouped.back().exchanges.push_back(collective.exchanges.front());
    grouped.back().bus_bytes += collective.bus_bytes;
  } else {
    grouped.push_back(collective);
  }
  return kSuccess;
}

// Nothing moves between ranks: each gets its own input, `copies` times. Each
// link is busy for `passes` times the bytes.
Result enqueue(const char* kernel, const void* input, void* output,
               size_t count, int type, Communicator* communicator,
               CUstream stream, double passes, int copies = 1) {
  const size_t bytes = count * kTypeBytes.at(type);
  for (int i = 0; i < copies && output != nullptr && input != nullptr; ++i) {
    char* place = static_cast<char*>(output) + i * bytes;
    if (place != input) std::memmove(place, input, bytes);
  }
  return enqueue(
      {kernel,
       std::hash<std::string_view>()(kernel) + count * kTypeBytes.size() + type,
       passes * static_cast<double>(bytes), communicator, stream});
}

Result exchange(size_t count, int type, Communicator::Exchange half,
                Communicator* communicator, CUstream stream) {
  return enqueue({"ncclDevKernel_SendRecv",
                  0,
                  static_cast<double>(count * kTypeBytes.at(type)),
                  communicator,
                  stream,
                  {half}});
}

}  // namespace

// A variant that ends in Config takes one more argument, which is of no use
// here.
#define WITH_CONFIG(name) [[gnu::alias(#name)]] decltype(name) name##Config

extern "C" {

Result ncclGetUniqueId(UniqueId* id) {
  *id = {};
  std::snprintf(id->name.data(), id->name.size(), "/fakenccl-%d-%lu",
                ::getpid(), now());
  return kSuccess;
}

Result ncclCommInitRank(Communicator** communicator, int size, UniqueId id,
                        int rank) {
  *communicator = new Communicator(id.name.data(), size, rank);
  return kSuccess;
}
WITH_CONFIG(ncclCommInitRank);

Result ncclCommInitRankScalable(Communicator** communicator, int size, int rank,
                                int, UniqueId* ids) {
  return ncclCommInitRank(communicator, size, *ids, rank);
}

Result ncclCommSplit(Communicator* communicator, int color, int key,
                     Communicator** part) {
  *part = communicator->split(color, key);
  return kSuccess;
}

Result ncclSend(const void*, size_t count, int type, int peer,
                Communicator* communicator, CUstream stream) {
  return exchange(count, type, {peer, true}, communicator, stream);
}

Result ncclRecv(void*, size_t count, int type, int peer,
                Communicator* communicator, CUstream stream) {
  return exchange(count, type, {peer, false}, communicator, stream);
}

// Its gates may still be asked, so a communicator is never freed.
Result ncclCommDestroy(Communicator*) { return kSuccess; }
Result ncclCommFinalize(Communicator*) { return kSuccess; }

Result ncclCommAbort(Communicator* communicator) {
  communicator->abort();
  return kSuccess;
}

Result ncclCommGetAsyncError(Communicator*, Result* error) {
  return *error = kSuccess;
}

Result ncclCommCount(const Communicator* communicator, int* count) {
  *count = communicator->size();
  return kSuccess;
}

Result ncclCommUserRank(const Communicator* communicator, int* rank) {
  *rank = communicator->rank();
  return kSuccess;
}

Result ncclCommRegister(Communicator*, void* buffer, size_t, void** handle) {
  *handle = buffer;
  return kSuccess;
}

Result ncclCommDeregister(Communicator*, void*) { return kSuccess; }

Result ncclGroupStart() {
  ++group_depth;
  return kSuccess;
}

Result ncclGroupEnd() {
  if (--group_depth > 0) return kSuccess;
  for (const Collective& collective : std::exchange(grouped, {})) {
    launch(collective);
  }
  return kSuccess;
}

Result ncclAllReduce(const void* input, void* output, size_t count, int type,
                     int, Communicator* communicator, CUstream stream) {
  return enqueue("ncclDevKernel_AllReduce_Sum_f32_RING_LL", input, output,
                 count, type, communicator, stream,
                 2 - 2.0 / communicator->size());
}
WITH_CONFIG(ncclAllReduce);

Result ncclReduce(const void* input, void* output, size_t count, int type, int,
                  int, Communicator* communicator, CUstream stream) {
  return enqueue("ncclDevKernel_Reduce_Sum_f32_RING_LL", input, output, count,
                 type, communicator, stream, 1);
}
WITH_CONFIG(ncclReduce);

Result ncclAlltoAll(const void* input, void* output, size_t count, int type,
                    Communicator* communicator, CUstream stream) {
  return enqueue("ncclDevKernel_SendRecv", input, output, count, type,
                 communicator, stream, communicator->size() - 1);
}
WITH_CONFIG(ncclAlltoAll);

Result ncclBroadcast(const void* input, void* output, size_t count, int type,
                     int root, Communicator* communicator, CUstream stream) {
  // PyTorch learns the other ranks' sizes this way.
  if (const size_t bytes = count * kTypeBytes.at(type);
      bytes <= Communicator::kMaxShared) {
    communicator->share(input, output, bytes, root);
    input = output;
  }
  return enqueue("ncclDevKernel_Broadcast_RING_LL", input, output, count, type,
                 communicator, stream, 1);
}
WITH_CONFIG(ncclBroadcast);

Result ncclBcast(void* buffer, size_t count, int type, int root,
                 Communicator* communicator, CUstream stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, communicator, stream);
}

Result ncclAllGather(const void* input, void* output, size_t count, int type,
                     Communicator* communicator, CUstream stream) {
  return enqueue("ncclDevKernel_AllGather_RING_LL", input, output, count, type,
                 communicator, stream, communicator->size() - 1,
                 communicator->size());
}
WITH_CONFIG(ncclAllGather);

Result ncclReduceScatter(const void* input, void* output, size_t count,
                         int type, int, Communicator* communicator,
                         CUstream stream) {
  return enqueue("ncclDevKernel_ReduceScatter_Sum_f32_RING_LL", input, output,
                 count, type, communicator, stream, communicator->size() - 1);
}
WITH_CONFIG(ncclReduceScatter);

}  // extern "C"
