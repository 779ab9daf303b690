// How the agent gets the state of PyTorch's CUDA allocator. It is all in this
// header, since the agent links little.
#pragma once

#include <string_view>

namespace gpuprof::frameworks {

// It runs in the job, with the GIL. It imports nothing that is not loaded, does
// not start CUDA, and leaves the history's settings alone. It sets `result` to
// a str that says why there is no snapshot, or to these nested tuples:
//
//   result  = ((stack...), (segment...))
//   stack   = ((name, file, line)...), innermost first
//   segment = (device, address, stream, type, expandable, pool, (block...))
//   block   = (size, requested_size, state, the index of its stack)
//
// Older releases of PyTorch lack `is_expandable` and `segment_pool_id`.
inline constexpr const char* kSnapshotScript = R"(
import sys
def describe():
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return "it has not used CUDA through PyTorch"
    stacks, segments = {}, []
    for segment in torch.cuda.memory._snapshot()["segments"]:
        blocks = []
        for block in segment["blocks"]:
            frames = tuple((f["name"], f["filename"], f["line"]) for f in block.get("frames", ()))
            blocks.append((block["size"], block["requested_size"], block["state"], stacks.setdefault(frames, len(stacks))))
        segments.append((segment["device"], segment["address"], segment["stream"], segment["segment_type"],
                         segment.get("is_expandable", False), tuple(segment.get("segment_pool_id", (0, 0))), tuple(blocks)))
    return tuple(stacks), tuple(segments)
try:
    result = describe()
except Exception as error:
    result = "PyTorch says: " + str(error)
)";

// A segment's type.
inline constexpr std::string_view kSmallSegment = "small";
inline constexpr std::string_view kLargeSegment = "large";

// A block's state.
inline constexpr std::string_view kAllocatedBlock = "active_allocated";
inline constexpr std::string_view kFreeBlock = "inactive";
inline constexpr std::string_view kPendingFreeBlock = "active_pending_free";

}  // namespace gpuprof::frameworks
