#include "lib/frameworks/collectives/operations.h"

#include <array>
#include <cctype>
#include <string>

namespace gpuprof::frameworks {
namespace {

struct Spelling {
  std::string_view part;  // In lower case, without underscores.
  Operation operation;
};

// The first match counts.
constexpr auto kSpellings = std::to_array<Spelling>({
    {"barrier", Operation::kBarrier},  // NCCL's is "all_reduce_barrier".
    {"allreduce", Operation::kAllReduce},
    {"crossdevicereduce", Operation::kAllReduce},
    {"allgather", Operation::kAllGather},
    {"reducescatter", Operation::kReduceScatter},
    {"alltoall", Operation::kAllToAll},
    {"dispatch", Operation::kAllToAll},  // These two are DeepEP's.
    {"combine", Operation::kAllToAll},
    {"broadcast", Operation::kBroadcast},
    {"sendrecv", Operation::kSendRecv},
    {"batchopissue", Operation::kSendRecv},
    {"reduce", Operation::kReduce},
    {"gather", Operation::kGather},
    {"scatter", Operation::kScatter},
    {"send", Operation::kSend},
    {"recv", Operation::kRecv},
});

}  // namespace

Operation operation_of(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (letter != '_') plain += static_cast<char>(std::tolower(letter));
  }
  for (const auto& [part, operation] : kSpellings) {
    if (plain.find(part) != plain.npos) return operation;
  }
  return Operation::kOther;
}

std::string_view name_of(Operation operation) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "barrier",
       "broadcast", "reduce", "gather", "scatter", "send_recv", "send", "recv",
       "other"});
  return kNames.at(static_cast<std::size_t>(operation));
}

std::optional<double> bus_bytes_per_byte(Operation operation,
                                         std::size_t ranks) {
  if (is_between_peers(operation)) return 1;
  if (ranks < 2) return std::nullopt;
  const auto others = static_cast<double>(ranks - 1);
  switch (operation) {
    case Operation::kAllReduce:
      return 2 * others / (others + 1);
    case Operation::kAllGather:
    case Operation::kGather:
      return others;
    case Operation::kReduceScatter:
    case Operation::kAllToAll:
    case Operation::kScatter:
      return others / (others + 1);
    case Operation::kBroadcast:
    case Operation::kReduce:
      return 1;
    default:
      return std::nullopt;
  }
}

}  // namespace gpuprof::frameworks
