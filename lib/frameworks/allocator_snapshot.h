// How the agent gets the state of PyTorch's CUDA allocator. It is all in this
// header, since the agent links little.
#pragma once

#include <algorithm>
#include <array>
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

// The allocator rounds every request up to a multiple of this.
inline constexpr unsigned kBlockGranule = 512;

// An entry's action, in the history.
inline constexpr std::string_view kAllocAction = "alloc";
inline constexpr std::string_view kFreeRequestedAction = "free_requested";
inline constexpr std::string_view kFreeCompletedAction = "free_completed";
inline constexpr std::string_view kOutOfMemoryAction = "oom";
inline constexpr auto kReserveActions =
    std::to_array<std::string_view>({"segment_alloc", "segment_map"});
inline constexpr auto kReleaseActions =
    std::to_array<std::string_view>({"segment_free", "segment_unmap"});

// A C++ frame without debug information has its library or executable as its
// file, and an address as its line.
constexpr bool is_binary_snapshot_file(std::string_view file) {
  const std::string_view name = file.substr(file.rfind('/') + 1);
  return name.ends_with(".so") || name.find(".so.") != name.npos ||
         (name.starts_with("python") &&
          name.find_first_not_of("0123456789.t", 6) == name.npos);
}

// PyTorch mixes C++ frames in, and does not say which they are.
constexpr bool is_native_snapshot_file(std::string_view file) {
  constexpr std::array kEndings = {"??", ".c",   ".cc",  ".cpp", ".cu", ".cuh",
                                   ".h", ".hpp", ".inc", ".S",   ".tcc"};
  return file.empty() || is_binary_snapshot_file(file) ||
         std::ranges::any_of(kEndings, [file](const char* ending) {
           return file.ends_with(ending);
         });
}

// Parts of the names of the C++ functions on top of each such stack.
inline constexpr auto kStackTakers = std::to_array<std::string_view>(
    {"torch::unwind::unwind", "torch::CapturedTraceback::gather",
     "gather_with_cpp"});

constexpr bool takes_snapshot_stacks(std::string_view function) {
  return std::ranges::any_of(kStackTakers, [function](std::string_view part) {
    return function.find(part) != function.npos;
  });
}

}  // namespace gpuprof::frameworks
