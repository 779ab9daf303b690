#include "agent/stacks/scope_stacks.h"

#include "lib/capture/markers.h"

namespace gpuprof::agent {
namespace {

// A step with more nodes than this loses its first ones.
constexpr std::uint64_t kMaxNodes = 64 << 10;

// Over all windows, since a scope may outlast one. The journal's lock guards
// it, but for a window's first, which no other window is open beside.
std::uint32_t last_epoch = 0;

std::size_t place_of(NodeId node) {
  return (node.sequence + hash_of(node.thread)) % kMaxNodes;
}

std::uint64_t first_kept(NodeId first, std::uint64_t end) {
  return std::max(first.sequence, end - std::min(end, kMaxNodes));
}

}  // namespace

void ScopeStacks::forget() {
  epoch_ = ++last_epoch;
  forwards_.clear();
  pushed_.clear();
  evaluation_frames_.clear();
  marker_frame_ = 0;
}

void ScopeStacks::prepare(std::span<Scope> scopes) {
  for (Scope& scope : scopes) {
    Scope::Call& call = scope.call;
    if (call.epoch == epoch_) continue;
    if (call.name_hash == 0) {
      const std::hash<std::string> hash;
      call.name_hash =
          hash_of(hash(scope.name),
                  scope.inputs.empty() ? 0 : hash(scope.inputs), call.kind);
    }
    call.epoch = epoch_;
    call.stack = call.forward = 0;
    if (call.node.thread != 0 && !forwards_.empty()) {
      const Forward& known = forwards_[place_of(call.node)];
      if (known.node == call.node) call.forward = known.stack;
    }
    call.key = hash_of(call.name_hash, call.forward);
  }
}

std::uint32_t ScopeStacks::push(Tables& tables, std::uint32_t caller,
                                const Scope& scope) {
  const Scope::Call& call = scope.call;
  std::uint32_t& stack = pushed_[hash_of(call.key, caller)];
  if (stack != 0) return stack;
  if (call.forward != 0) {
    caller = tables.with_marker(caller, capture::kBackwardOf);
    marker_frame_ = tables.node(caller).frame;
    caller = graft(tables, caller, call.forward);
  }
  stack = tables.stack(
      caller, {.kind = call.kind == Scope::Kind::kRange ? Frame::kRange
                                                        : Frame::kOperator,
               .name = tables.string(scope.name),
               .qualified_name = tables.string(scope.inputs)});
  if (call.kind == Scope::Kind::kEvaluation) {
    evaluation_frames_.insert(tables.node(stack).frame);
  }
  return stack;
}

// A node may itself have been made in a backward pass, as by a recomputation or
// for a second derivative. Only that pass's own forward stack and what ran
// beneath it are taken, so that stacks do not double with each level, and the
// first evaluation after the marker always ends the forward stack.
std::uint32_t ScopeStacks::graft(Tables& tables, std::uint32_t caller,
                                 std::uint32_t forward) const {
  std::vector<std::uint32_t> frames;
  while (forward != 0 && tables.node(forward).frame != marker_frame_) {
    const Tables::Node node = tables.node(forward);
    if (!evaluation_frames_.contains(node.frame)) frames.push_back(node.frame);
    forward = node.caller;
  }
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    caller = tables.stack(Tables::Node{caller, *frame});
  }
  return caller;
}

std::uint32_t ScopeStacks::known_stack(Tables& tables,
                                       std::span<Scope> scopes) {
  Scope& scope = scopes.back();
  if (scope.call.stack != 0 || scopes.size() == 1) return scope.call.stack;
  const std::span<Scope> outer = scopes.first(scopes.size() - 1);
  if (outer.back().call.anchor != scope.call.anchor ||
      outer.back().call.kind == Scope::Kind::kRange) {
    return 0;
  }
  const std::uint32_t caller = known_stack(tables, outer);
  return caller == 0 ? 0 : scope.call.stack = push(tables, caller, scope);
}

void ScopeStacks::remember(const Tables& tables, std::span<Scope> scopes,
                           std::uint32_t stack) {
  const Anchor anchor = scopes.back().call.anchor;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    Scope::Call& call = scope->call;
    if (stack == 0 || call.anchor != anchor ||
        call.kind == Scope::Kind::kRange) {
      return;
    }
    call.stack = stack;
    if (call.forward != 0) return;
    stack = tables.node(stack).caller;
  }
}

bool ScopeStacks::lacks_forward(NodeId first, std::uint64_t end) const {
  if (forwards_.empty()) return first.sequence < end;
  for (NodeId node{first.thread, first_kept(first, end)}; node.sequence < end;
       ++node.sequence) {
    if (forwards_[place_of(node)].node != node) return true;
  }
  return false;
}

void ScopeStacks::set_forward(NodeId first, std::uint64_t end,
                              std::uint32_t stack) {
  forwards_.resize(kMaxNodes);
  for (NodeId node{first.thread, first_kept(first, end)}; node.sequence < end;
       ++node.sequence) {
    Forward& known = forwards_[place_of(node)];
    if (known.node != node) known = {node, stack};
  }
}

}  // namespace gpuprof::agent
