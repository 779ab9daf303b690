#include "agent/operators/libtorch.h"

#include <vector>

#include "agent/process/loaded_objects.h"
#include "agent/process/own_memory.h"
#include "lib/frameworks/torch/operator_names.h"

namespace gpuprof::agent::operators {
namespace {

// Several times the size of any RecordFunction so far.
using RecordBytes = std::array<std::int64_t, 512>;

const std::byte* bytes_at(const RecordFunction& call) {
  return reinterpret_cast<const std::byte*>(&call);
}

// A new RecordFunction has -1 in just two fields, its sequence number and its
// debug handle. Between them are its inputs, from 2.4 its keyword inputs, its
// outputs, the forward thread's id, and two words more.
std::optional<RecordLayout> find_record_layout(const Libtorch& torch) {
  RecordBytes words{};
  torch.construct(words.data(), kFunctionScope);
  std::vector<std::ptrdiff_t> offsets;
  for (const std::int64_t& word : words) {
    if (word == -1) offsets.push_back(8 * (&word - words.data()));
  }
  torch.destroy(words.data());
  if (offsets.size() != 2 ||
      (offsets[1] - offsets[0] != 72 && offsets[1] - offsets[0] != 128)) {
    return std::nullopt;
  }
  return RecordLayout{.sequence = offsets[0],
                      .forward_thread = offsets[1] - 24};
}

std::optional<Tensors> find_tensors(void* library) {
  using frameworks::TensorLayout;
  FunctionFinder find(library);
  const std::byte* undefined = nullptr;
  const Address* vtable = nullptr;
  find(undefined, frameworks::kUndefinedTensor);
  find(vtable, frameworks::kTensorVtable);
  if (!find.found_all()) return std::nullopt;
  const auto layout = TensorLayout::find(
      std::span<const std::byte, TensorLayout::kBytesToSearch>(
          undefined, TensorLayout::kBytesToSearch));
  if (!layout) return std::nullopt;
  Tensors tensors{.layout = *layout,
                  .undefined = reinterpret_cast<Address>(undefined),
                  .vtable = reinterpret_cast<Address>(vtable + 2)};
  find(tensors.is_tensor_list, frameworks::kIsTensorList);
  find(tensors.is_int_list, frameworks::kIsIntList);
  find(tensors.is_bool_list, frameworks::kIsBoolList);
  return find.found_all() ? std::optional(tensors) : std::nullopt;
}

}  // namespace

NodeId RecordLayout::node_of(const RecordFunction& call) const {
  return {load<std::uint64_t>(bytes_at(call), forward_thread),
          load<std::uint64_t>(bytes_at(call), sequence)};
}

std::span<const Value> RecordLayout::inputs_of(
    const RecordFunction& call) const {
  return {pointer_to<Value>(load<Address>(bytes_at(call), sequence + 8)),
          load<std::size_t>(bytes_at(call), sequence + 16)};
}

void Libtorch::refresh_thread() const {
  RecordBytes words;
  construct(words.data(), kFunctionScope);
  destroy(words.data());
}

std::optional<Libtorch> find_libtorch(const std::string& path) {
  // The handle is never closed, so the library stays.
  void* library = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
  if (library == nullptr ||
      ::dlsym(library, frameworks::kGetStepCallbacks) == nullptr) {
    return std::nullopt;
  }
  Libtorch torch;
  FunctionFinder find(library);
  find(torch.add_callback, frameworks::kAddGlobalCallback);
  find(torch.add_thread_callback, frameworks::kAddThreadCallback);
  find(torch.remove_callback, frameworks::kRemoveCallback);
  find(torch.construct, frameworks::kConstructRecordFunction);
  find(torch.destroy, frameworks::kDestroyRecordFunction);
  find(torch.name, frameworks::kRecordFunctionName);
  find(torch.is_async, frameworks::kRecordFunctionIsAsync);
  find(torch.thread_id, frameworks::kRecordFunctionThreadId);
  find(torch.next_sequence, frameworks::kPeekSequenceNumber);
  find(torch.graph_task, frameworks::kCurrentGraphTask);
  if (!find.found_all()) return std::nullopt;
  torch.layout = find_record_layout(torch);
  if (torch.layout) torch.tensors = find_tensors(library);
  return torch;
}

}  // namespace gpuprof::agent::operators
