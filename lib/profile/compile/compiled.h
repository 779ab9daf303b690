// What torch.compile has noted in the captured processes. CompileState and
// GeneratedLine in proto/capture.proto describe each field.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lib/profile/stack_tree.h"

namespace gpuprof::profile {

// In the order of the capture's numbers.
enum class GuardKind : std::uint8_t { kOther, kShape, kValue };

struct CompileState {
  struct Function {
    StackId stack = kEmptyStack;
    std::uint32_t compiles = 0;
    std::uint32_t compiles_before =
        0;  // That had ended when it was first seen.
    bool hit_limit = false;
    GuardKind guard_kind = GuardKind::kOther;
    std::string guard = {};
    StackId guard_stack = kEmptyStack;
  };
  struct GraphBreak {
    StackId stack = kEmptyStack;
    std::string reason = {};
    bool skips_function = false;
  };

  std::vector<Function> functions;
  std::vector<GraphBreak> breaks;
};

struct FusedKernel {
  std::string name;
  std::vector<FrameId> other_lines;
};

// The lines that generated code was compiled from are in the stacks themselves,
// as inlined Python frames beneath the generated one.
struct Compiled {
  std::map<std::size_t, CompileState> states;  // By process.
  // By the generated frame that calls it, and the innermost frame beneath that.
  std::map<std::pair<FrameId, FrameId>, FusedKernel> fused_kernels;
};

}  // namespace gpuprof::profile
