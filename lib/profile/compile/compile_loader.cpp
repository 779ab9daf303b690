#include "lib/profile/compile/compile_loader.h"

#include <algorithm>

#include "lib/capture/markers.h"

namespace gpuprof::profile {
namespace {

// Each stack grows by so many frames, whatever a damaged file says.
constexpr int kDeepestOrigin = 64;

FrameId inlined_copy(FrameId id, bool is_fused, StackTree& tree) {
  Frame frame = tree.frame(id);
  frame.inlined = true;
  if (is_fused) frame.name.append(" ").append(capture::kFused);
  return tree.intern(std::move(frame));
}

}  // namespace

void GeneratedLines::add(const v1::Chunk& chunk,
                         std::span<const FrameId> frames, StackTree& tree,
                         Compiled& compiled) {
  if (chunk.reset()) origins_.clear();
  const auto is_python = [&](std::uint32_t id) {
    return id < frames.size() &&
           tree.frame(frames[id]).kind == Frame::Kind::kPython;
  };
  for (const v1::GeneratedLine& record : chunk.generated_lines()) {
    origins_.erase(record.frame());
    if (record.origin().empty() || record.origin_size() > kDeepestOrigin ||
        !is_python(record.frame()) ||
        !std::ranges::all_of(record.origin(), is_python) ||
        !std::ranges::all_of(record.fused_with(), is_python)) {
      continue;
    }
    std::vector<FrameId>& origin = origins_[record.frame()];
    for (const std::uint32_t id : record.origin()) {
      const bool is_last = std::ssize(origin) + 1 == record.origin_size();
      origin.push_back(
          inlined_copy(frames[id], is_last && record.fused(), tree));
    }
    if (!record.fused()) continue;
    FusedKernel& kernel =
        compiled.fused_kernels[{frames[record.frame()], origin.back()}] = {
            record.kernel(), {}};
    for (const std::uint32_t id : record.fused_with()) {
      kernel.other_lines.push_back(frames[id]);
    }
  }
}

StackId GeneratedLines::extend(StackId stack, std::uint32_t frame,
                               StackTree& tree) const {
  const auto origin = origins_.find(frame);
  if (origin == origins_.end()) return stack;
  for (const FrameId id : origin->second) stack = tree.push(stack, id);
  return stack;
}

void update(CompileState& state, const v1::CompileState& record,
            std::span<const StackId> stacks) {
  const auto stack = [stacks](std::uint32_t id) {
    return id < stacks.size() ? stacks[id] : kEmptyStack;
  };
  std::map<StackId, std::uint32_t> before;
  for (const CompileState::Function& function : state.functions) {
    before[function.stack] = function.compiles_before;
  }
  state = {};
  for (const v1::CompileState::Function& function : record.functions()) {
    const StackId id = stack(function.stack());
    if (id == kEmptyStack) continue;
    const std::uint32_t compiles = function.compiles();
    const std::uint32_t ended =
        function.compiling() && compiles > 0 ? compiles - 1 : compiles;
    const v1::CompileState::Guard& guard = function.guard();
    state.functions.push_back(
        {.stack = id,
         .compiles = compiles,
         .compiles_before =
             std::min(before.try_emplace(id, ended).first->second, compiles),
         .hit_limit = function.hit_limit(),
         .guard_kind = v1::CompileState::Guard::Kind_IsValid(guard.kind())
                           ? static_cast<GuardKind>(guard.kind())
                           : GuardKind::kOther,
         .guard = guard.text(),
         .guard_stack = stack(guard.stack())});
  }
  for (const v1::CompileState::GraphBreak& one : record.breaks()) {
    if (stack(one.stack()) == kEmptyStack) continue;
    state.breaks.push_back(
        {stack(one.stack()), one.reason(), one.skips_function()});
  }
}

}  // namespace gpuprof::profile
