#include "lib/profile/traces/collectives.h"

#include <algorithm>

#include "lib/frameworks/torch/tensor_layout.h"

namespace gpuprof::profile::traces {
namespace {

// Null if it is unknown. Some compilers name int64 "long", and int16 "short".
const frameworks::Dtype* dtype_named(const std::string& name) {
  const auto* found =
      std::ranges::find_if(frameworks::kDtypes, [&](const auto& dtype) {
        return dtype.scalar_type == name || dtype.in_traces == name ||
               dtype.in_traces == name + " int";
      });
  return found == frameworks::kDtypes.end() ? nullptr : found;
}

void add_input(const std::string& type, std::uint64_t elements,
               TracedCollective& collective) {
  const frameworks::Dtype* dtype = dtype_named(type);
  if (dtype == nullptr) return;
  collective.bytes += elements * dtype->bytes;
  if (collective.dtype.empty()) collective.dtype = dtype->name;
}

}  // namespace

std::optional<TracedCollective> collective_of(std::string_view name,
                                              CollectiveFields fields) {
  const bool is_annotation = name.find(':') != name.npos;
  TracedCollective collective{
      .operation = frameworks::operation_of(is_annotation ? name : fields.name),
      .group = std::move(fields.group),
      .group_description = std::move(fields.group_description),
      .has_kernels = !name.starts_with("gloo:")};
  // Such as "wait", "init" and "nccl:coalesced".
  if (collective.operation == Operation::kOther) return std::nullopt;
  if (!frameworks::is_between_peers(collective.operation)) {
    collective.sequence = fields.sequence;
  }
  // Of a batch of sends and receives, a trace has only the first one's size.
  if (collective.operation == Operation::kBarrier ||
      collective.operation == Operation::kSendRecv) {
    return collective;
  }
  if (fields.elements) {
    add_input(
        fields.dtype,
        collective.operation == Operation::kRecv
            ? std::max(*fields.elements, fields.output_elements.value_or(0))
            : *fields.elements,
        collective);
  } else if (is_annotation) {
    for (std::size_t i = 0;
         i < std::min(fields.input_types.size(), fields.input_elements.size());
         ++i) {
      add_input(fields.input_types[i], fields.input_elements[i], collective);
    }
  }
  return collective;
}

}  // namespace gpuprof::profile::traces
