#include "agent/operators/collectives.h"

#include <atomic>
#include <cstring>
#include <utility>

#include "agent/journal/journal.h"
#include "agent/operators/backends.h"
#include "agent/operators/inputs.h"
#include "agent/process/agent_code.h"
#include "agent/process/loaded_objects.h"
#include "agent/process/own_memory.h"
#include "agent/process/published.h"
#include "lib/frameworks/torch/operator_names.h"

namespace gpuprof::agent::operators::collectives {
namespace {

namespace c10d = frameworks::c10d;
using backends::IntrusivePointer;

constexpr std::size_t kLongestGroupName = 128;

// Under either ABI, a std::string begins with the address of its text.
using GroupText = const char* const* (*)(const void* group);

// PyTorch's exceptions pass through these, so the hooks must own nothing.
IntrusivePointer (*real_get_backend)(void* group, int device_type);
std::uint32_t (*real_next_tag)(void* backend);
void (*real_construct)(void* range, RecordScope scope);
GroupText get_name = nullptr;
GroupText get_description = nullptr;

std::atomic<const Libtorch*> recording = nullptr;
const std::string* hooked_library = nullptr;  // Null outside a window.

// The collective that a thread is calling.
struct OpenCall {
  const void* scope = nullptr;  // Its id. Null outside a call.
  const void* group = nullptr;
  void* backend = nullptr;
  bool has_inputs = false;
  journal::CollectiveCall record;
};
thread_local constinit OpenCall open_call;

std::string_view text_of(GroupText get, const void* group) {
  if (get == nullptr) return {};
  const char* text = *get(group);
  return {text, ::strnlen(text, kLongestGroupName)};
}

// What a std::vector holds, in words.
std::span<const Address> words_of(Address vector) {
  const auto* ends = pointer_to<const Address* const>(vector);
  return {ends[0], ends[1]};
}

void add_tensors(const Tensors& tensors, std::span<const Address> list,
                 journal::CollectiveCall& record) {
  for (const Address address : list) {
    const auto tensor = Inputs::read(tensors, address);
    if (!tensor || tensor->dtype >= frameworks::kDtypes.size()) continue;
    const frameworks::Dtype& dtype = frameworks::kDtypes[tensor->dtype];
    std::uint64_t bytes = dtype.bytes;
    for (const std::int64_t size : tensor->sizes) bytes *= size;
    record.bytes += bytes;
    if (record.dtype.empty()) record.dtype = dtype.name;
  }
}

// One method may call another, and the outermost has the caller's tensors.
void note_inputs(const c10d::BackendMethod& method, Address input,
                 int peer) noexcept {
  OpenCall& call = open_call;
  const Libtorch* torch = recording.load(std::memory_order_acquire);
  if (call.scope == nullptr || torch == nullptr ||
      std::exchange(call.has_inputs, true)) {
    return;
  }
  if (method.names_peer && peer >= 0) call.record.peer = peer + 1U;
  if (!torch->tensors) return;
  const Tensors& tensors = *torch->tensors;
  if (method.form == c10d::InputForm::kTensor) {
    return add_tensors(tensors, {pointer_to<Address>(input), 1}, call.record);
  }
  const std::span<const Address> words = words_of(input);
  if (method.form == c10d::InputForm::kList) {
    return add_tensors(tensors, words, call.record);
  }
  constexpr std::size_t kWordsOfVector = 3;
  for (std::size_t i = 0; i < words.size(); i += kWordsOfVector) {
    add_tensors(tensors, words_of(reinterpret_cast<Address>(&words[i])),
                call.record);
  }
}

void begin_call(const void* group, void* backend) noexcept {
  Scopes* scopes = Scopes::of_this_thread();
  if (recording.load(std::memory_order_acquire) == nullptr ||
      scopes == nullptr || backend == nullptr) {
    return;
  }
  const AgentCode agent_code;
  const std::span<Scope> open = scopes->open();
  if (open.empty() || open.back().call.is_collective ||
      !open.back().name.starts_with(c10d::kOperatorPrefix)) {
    return;
  }
  backends::hook(backend);
  open.back().call.is_collective = true;
  open_call = {
      .scope = open.back().call.id,
      .group = group,
      .backend = backend,
      .record = {.start = now(), .has_kernels = backends::is_nccl(backend)}};
}

IntrusivePointer get_backend(void* group, int device_type) {
  const IntrusivePointer backend =
      published(real_get_backend)(group, device_type);
  begin_call(group, backend.target);
  return backend;
}

// Gloo's tags count its collectives from zero, alike on all ranks.
std::uint32_t next_tag(void* backend) {
  const std::uint32_t tag = published(real_next_tag)(backend);
  if (OpenCall& call = open_call; call.record.sequence == 0) {
    call.record.sequence = std::uint64_t{tag} + 1;
  }
  return tag;
}

// The call makes the range that a backend's thread opens around its work.
void construct(void* range, RecordScope scope) {
  published(real_construct)(range, scope);
  if (scope != kUserScope) return;
  if (const OpenCall& call = open_call;
      call.scope != nullptr && !call.record.has_kernels) {
    journal::expect_collective_work(range, call.record.start);
  }
}

template <typename Function>
void redirect(const char* name, Function* function) {
  if (function == nullptr) return;
  redirect_imports(*hooked_library,
                   std::array{Import{name, reinterpret_cast<void*>(function)}});
}

void find_functions(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
  if (library == nullptr) return;
  FunctionFinder find(library);
  find(real_get_backend, c10d::kGetBackend);
  find(real_next_tag, c10d::kNextGlooTag);
  find(real_construct, frameworks::kConstructRecordFunction);
  for (std::size_t abi = 0;
       abi < c10d::kGetGroupName.size() && get_name == nullptr; ++abi) {
    find(get_name, c10d::kGetGroupName[abi]);
    find(get_description, c10d::kGetGroupDescription[abi]);
  }
}

}  // namespace

void install(const Libtorch& torch, const std::string& path) {
  if (real_construct == nullptr) find_functions(path);
  // A build without torch.distributed.
  if (real_get_backend == nullptr) return;
  backends::enable(note_inputs);
  hooked_library = &path;
  redirect(frameworks::kConstructRecordFunction, construct);
  redirect(c10d::kNextGlooTag, real_next_tag != nullptr ? next_tag : nullptr);
  redirect(c10d::kGetBackend, get_backend);
  recording = &torch;
}

void remove() {
  recording = nullptr;
  if (hooked_library == nullptr) return;
  redirect(c10d::kGetBackend, real_get_backend);
  redirect(c10d::kNextGlooTag, real_next_tag);
  redirect(frameworks::kConstructRecordFunction, real_construct);
  hooked_library = nullptr;
  backends::disable();
}

void abandon() {
  recording = nullptr;
  backends::abandon();
}

void end_call(const Scope& scope) {
  OpenCall call = std::exchange(open_call, {});
  if (call.scope != scope.call.id || recording == nullptr) return;
  // The operator's caller still holds the group, and that its backend.
  call.record.group = text_of(get_name, call.group);
  call.record.group_description = text_of(get_description, call.group);
  call.record.sequence =
      backends::nccl_sequence(call.backend).value_or(call.record.sequence);
  journal::add_collective(scope.name, call.record);
}

}  // namespace gpuprof::agent::operators::collectives
