#include "agent/operators/callbacks.h"

#include <cstring>

#include "agent/journal/journal.h"
#include "agent/operators/collectives.h"
#include "agent/operators/flops.h"
#include "agent/process/agent_code.h"
#include "lib/frameworks/torch/operator_names.h"

namespace gpuprof::agent::operators {
namespace {

using Kind = Scope::Kind;
using Context = std::unique_ptr<ObserverContext>;

constexpr std::size_t kLongestName = 256;

std::atomic<const Environment*> found = nullptr;
std::atomic<Detail> wanted = Detail::kOff;
std::atomic<bool> records_each_call = false;

bool is_each_call_an_event() {
  return records_each_call.load(std::memory_order_relaxed);
}

const Environment& environment() {
  return *found.load(std::memory_order_acquire);
}

// Of a range or a script, which may end on any thread, or in any order.
struct OpenRange final : ObserverContext {
  OpenRange() = default;
  OpenRange(const OpenRange&) = delete;
  OpenRange& operator=(const OpenRange&) = delete;
  ~OpenRange() override { *has_ended = true; }

  std::shared_ptr<std::atomic<bool>> has_ended =
      std::make_shared<std::atomic<bool>>(false);
  journal::Origin origin;
  std::optional<journal::CollectiveWork> work;  // Instead of that.
  Nanos start = 0;
};

// Null if the thread is in too many. Throws std::bad_alloc, and then leaves a
// scope that the end callback removes.
Scope* enter(Scopes& scopes, const RecordFunction& call, Kind kind) {
  Scope* scope = scopes.push();
  if (scope == nullptr) return nullptr;
  scope->call = {
      .id = &call, .kind = kind, .anchor = environment().frames.anchor()};
  scope->inputs.clear();
  const char* name = environment().torch.name(&call);
  scope->name.assign(name, ::strnlen(name, kLongestName));
  return scope;
}

void read_inputs(const RecordFunction& call, Scope& scope) {
  const Libtorch& torch = environment().torch;
  if (!torch.layout || !torch.tensors) return;
  const Inputs inputs(*torch.tensors, torch.layout->inputs_of(call));
  inputs.describe(scope.inputs);
  const Flops flops = flops_of(scope.name, inputs);
  scope.call.flops = flops.count;
  scope.call.is_on_gpu = flops.is_on_gpu;
}

// PyTorch would print a warning for an exception.
template <typename Start>
Context guarded(Start start) noexcept {
  if (wanted.load(std::memory_order_acquire) == Detail::kOff) return nullptr;
  const AgentCode agent_code;
  try {
    return start(Scopes::make_for_this_thread());
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

template <bool kHasInputs>
Context start_operator(const RecordFunction& call) {
  return guarded([&call](Scopes& scopes) -> Context {
    Scope* scope = enter(scopes, call, Kind::kOperator);
    if (scope == nullptr) return nullptr;
    scope->call.first_sequence = environment().torch.next_sequence();
    if (scope->name.starts_with(frameworks::kEvaluateNode)) {
      scope->call.kind = Kind::kEvaluation;
      scope->call.graph_task = environment().torch.graph_task();
    }
    if (kHasInputs) read_inputs(call, *scope);
    // Samples are tied to nodes only on the thread that called backward().
    if (is_each_call_an_event() || (scope->call.kind == Kind::kEvaluation &&
                                    scope->call.anchor.frame != 0)) {
      scope->call.start = now();
    }
    return nullptr;
  });
}

// The engine's operator around the node gets the tie, since it goes on to
// reduce and add up the node's gradients.
Context start_node(const RecordFunction& call) {
  return guarded([&call](Scopes& scopes) -> Context {
    const Libtorch& torch = environment().torch;
    if (const std::span<Scope> open = scopes.open();
        torch.layout && !open.empty() &&
        open.back().call.kind == Kind::kEvaluation) {
      open.back().call.node = torch.layout->node_of(call);
      open.back().call.epoch = 0;
    }
    if (Scope* scope = enter(scopes, call, Kind::kOperator)) {
      scope->call.first_sequence = torch.next_sequence();
      if (is_each_call_an_event()) scope->call.start = now();
    }
    return nullptr;
  });
}

// An operator has made the nodes that were counted while it ran, but for those
// of the operators within it, which have ended first.
void end_operator(const RecordFunction& call, ObserverContext* /*unused*/) {
  Scopes* scopes = Scopes::of_this_thread();
  if (scopes == nullptr) return;
  const AgentCode agent_code;
  const std::span<Scope> open = scopes->open();
  Scope* scope = scopes->find(&call);
  if (scope == nullptr) return;
  const Scope::Call& ended = scope->call;
  if (ended.is_collective) collectives::end_call(*scope);
  if (scope == &open.back() &&
      wanted.load(std::memory_order_relaxed) != Detail::kOff) {
    const Libtorch& torch = environment().torch;
    const std::uint64_t next = torch.next_sequence();
    const bool made_nodes = torch.layout && next > ended.first_sequence;
    if (made_nodes || ended.start != 0) {
      journal::end_operator(
          {.start = ended.start,
           .only_if_tied = !is_each_call_an_event(),
           // A DTensor's product calls that of its shard, which is the work.
           .flops = ended.has_inner_flops ? 0 : ended.flops,
           .is_on_gpu = ended.is_on_gpu,
           .first_node = {made_nodes ? torch.thread_id() : 0,
                          made_nodes ? ended.first_sequence : next},
           .end_of_nodes = next});
    }
  }
  if (scope != open.data() && (ended.flops != 0 || ended.has_inner_flops)) {
    scope[-1].call.has_inner_flops = true;
  }
  scopes->remove(*scope);
}

template <Kind kKind>
Context start_range(const RecordFunction& call) {
  return guarded([&call](Scopes& scopes) -> Context {
    // Such a range lasts until another thread completes it.
    if (environment().torch.is_async(&call)) {
      const auto work = journal::begin_collective_work(&call);
      if (!work) return nullptr;
      auto range = std::make_unique<OpenRange>();
      range->work = work;
      range->start = now();
      return range;
    }
    auto range = std::make_unique<OpenRange>();
    scopes.open();
    Scope* scope = enter(scopes, call, kKind);
    if (scope == nullptr) return nullptr;
    scopes.let_end_elsewhere(*scope, range->has_ended);
    if (kKind == Kind::kRange || is_each_call_an_event()) {
      range->origin = journal::begin_range();
      range->start = now();
    }
    return range;
  });
}

void end_range(const RecordFunction& /*call*/, ObserverContext* context) {
  auto* range = static_cast<OpenRange*>(context);
  if (range == nullptr) return;
  *range->has_ended = true;
  if (range->work) {
    journal::end_collective_work(*range->work, range->start);
  } else if (range->start != 0) {
    journal::end_range(range->origin, range->start);
  }
}

}  // namespace

std::array<Callback, 4> callbacks_for(const Environment& environment,
                                      Detail detail) {
  found = &environment;
  // Inputs are never asked of a node: PyTorch would keep a reference to each
  // gradient, and so copy those that it otherwise takes over.
  const bool has_inputs = detail == Detail::kShapes;
  std::array<Callback, 4> callbacks = {{
      {.start = has_inputs ? start_operator<true> : start_operator<false>,
       .end = end_operator,
       .needs_inputs = has_inputs},
      {start_node, end_operator},
      {start_range<Kind::kScript>, end_range},
      {start_range<Kind::kRange>, end_range},
  }};
  auto* callback = callbacks.begin();
  for (const RecordScope scope :
       {kFunctionScope, kBackwardScope, kTorchScriptScope, kUserScope}) {
    callback++->scopes[scope] = true;
  }
  return callbacks;
}

void set_detail(Detail detail) {
  wanted = detail;
  records_each_call = false;
}

void record_each_call(bool on) {
  records_each_call = on && wanted == Detail::kShapes;
}

}  // namespace gpuprof::agent::operators
