// What a collective does, whatever PyTorch, a trace or a kernel calls it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpuprof::frameworks {

enum class Operation : std::uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBarrier,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kSendRecv,  // A kernel that may do either, or an all-to-all.
  kSend,
  kRecv,
  kOther,
};

// From such names as "c10d::allreduce_", "nccl:_all_gather_base" and
// "ncclDevKernel_Broadcast_RING_LL".
Operation operation_of(std::string_view name);

// As torch.distributed has it: "all_reduce".
std::string_view name_of(Operation operation);

constexpr bool is_between_peers(Operation operation) {
  return operation == Operation::kSend || operation == Operation::kRecv ||
         operation == Operation::kSendRecv;
}

// Whether it ends on no rank before it has begun on all.
constexpr bool waits_for_all(Operation operation) {
  return operation <= Operation::kBarrier;
}

// Whether all ranks must pass the same sizes. An all-gather may be uneven, but
// then has outputs that are the same everywhere.
constexpr bool needs_equal_inputs(Operation operation) {
  return operation == Operation::kAllReduce ||
         operation == Operation::kReduce ||
         operation == Operation::kReduceScatter ||
         operation == Operation::kBroadcast;
}

// What NCCL's tests divide by the time to get the bus bandwidth, for each byte
// of one rank's inputs. Empty if that is unknown. `ranks` may be zero.
std::optional<double> bus_bytes_per_byte(Operation operation,
                                         std::size_t ranks);

}  // namespace gpuprof::frameworks
