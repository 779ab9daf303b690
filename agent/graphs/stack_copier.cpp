#include "agent/graphs/stack_copier.h"

#include <vector>

namespace gpuprof::agent::graphs {

std::uint32_t StackCopier::copy(const Tables& from, std::uint32_t stack,
                                Tables& to, std::uint32_t base) {
  const std::uint64_t key = std::uint64_t{base} << 32;
  std::uint32_t copied = base;
  std::vector<std::uint32_t> missing;
  for (; stack != 0; stack = from.node(stack).caller) {
    if (const auto known = copies_.find(key | stack); known != copies_.end()) {
      copied = known->second;
      break;
    }
    missing.push_back(stack);
  }
  for (auto at = missing.rbegin(); at != missing.rend(); ++at) {
    copied = push(from, from.frame(from.node(*at).frame), to, copied);
    copies_.emplace(key | *at, copied);
  }
  return copied;
}

std::uint32_t StackCopier::push(const Tables& from, Frame frame, Tables& to,
                                std::uint32_t caller) const {
  const bool is_kept = frame.kind == Frame::kNative
                           ? kept_.native
                           : frame.kind == Frame::kPython ||
                                 frame.kind == Frame::kMarker ||
                                 kept_.operators;
  if (!is_kept) return caller;
  if (frame.kind == Frame::kOperator && !kept_.shapes) frame.qualified_name = 0;
  for (std::uint32_t* text :
       {&frame.name, &frame.qualified_name, &frame.file}) {
    *text = to.string(from.text(*text));
  }
  return to.stack(caller, frame);
}

}  // namespace gpuprof::agent::graphs
