// The little of libtorch that the agent calls and reads, found at run time.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "agent/stacks/scopes.h"
#include "lib/frameworks/torch/tensor_layout.h"

namespace gpuprof::agent::operators {

struct RecordFunction;

// As at::ObserverContext, which PyTorch deletes with its RecordFunction.
struct ObserverContext {
  virtual ~ObserverContext() = default;
};

enum RecordScope : std::uint8_t {
  kFunctionScope = 0,
  kBackwardScope = 1,
  kTorchScriptScope = 2,
  kUserScope = 7,
};

// As at::RecordFunctionCallback.
struct Callback {
  std::unique_ptr<ObserverContext> (*start)(const RecordFunction&) = nullptr;
  void (*end)(const RecordFunction&, ObserverContext*) = nullptr;
  double probability = 1;
  std::array<bool, 10> scopes = {};
  bool needs_inputs = false;
  bool needs_outputs = false;
  bool needs_ids = false;
};
static_assert(sizeof(Callback) == 40);

// As c10::IValue.
struct Value {
  static constexpr std::uint32_t kTensor = 1;

  Address payload;
  std::uint32_t tag;
};

// Where a RecordFunction has the fields that no export reads.
struct RecordLayout {
  std::ptrdiff_t sequence = 0;
  std::ptrdiff_t forward_thread = 0;

  NodeId node_of(const RecordFunction& call) const;
  std::span<const Value> inputs_of(const RecordFunction& call) const;
};

struct Tensors {
  frameworks::TensorLayout layout;
  Address undefined = 0;
  Address vtable = 0;  // As an object points to it.
  bool (*is_tensor_list)(const Value*) = nullptr;
  bool (*is_int_list)(const Value*) = nullptr;
  bool (*is_bool_list)(const Value*) = nullptr;
};

// It never changes once found, so any thread may use it.
struct Libtorch {
  std::uint64_t (*add_callback)(Callback) = nullptr;
  std::uint64_t (*add_thread_callback)(Callback) = nullptr;
  void (*remove_callback)(std::uint64_t) = nullptr;
  void (*construct)(void*, RecordScope) = nullptr;
  void (*destroy)(void*) = nullptr;
  const char* (*name)(const RecordFunction*) = nullptr;
  bool (*is_async)(const RecordFunction*) = nullptr;
  std::uint64_t (*thread_id)() = nullptr;
  std::uint64_t (*next_sequence)() = nullptr;
  int (*graph_task)() = nullptr;

  // Each is empty unless this build has been seen to fit.
  std::optional<RecordLayout> layout = {};
  std::optional<Tensors> tensors = {};

  // Has the calling thread take note of the callbacks that there are now.
  void refresh_thread() const;
};

// Empty if the loaded library at `path` lacks a function.
std::optional<Libtorch> find_libtorch(const std::string& path);

}  // namespace gpuprof::agent::operators
