// The names of marker frames. docs/capture-format.md says what each means.
#pragma once

#include <array>
#include <string_view>

namespace gpuprof::capture {

inline constexpr std::string_view kUnsettled = "[unsettled]";
inline constexpr std::string_view kTruncated = "[truncated]";
inline constexpr std::string_view kGc = "[gc]";
inline constexpr std::string_view kGap = "[gap]";
inline constexpr std::string_view kUnwindFailed = "[unwind failed]";
inline constexpr std::string_view kNoNativeStack = "[no native stack]";
inline constexpr std::string_view kNoPythonFrames = "[no Python frames]";
inline constexpr std::string_view kInferred = "[inferred]";
inline constexpr std::string_view kBackwardOf = "[backward of]";
inline constexpr std::string_view kCapturedAt = "[captured at]";
// These two follow a function's name, and are no frames of their own.
inline constexpr std::string_view kFused = "[fused]";
inline constexpr std::string_view kJit = "[jit]";
inline constexpr std::string_view kLaunchNotSeen = "[launch not seen]";
inline constexpr std::string_view kUnattributed = "[unattributed]";

// Who holds memory that is kUnattributed. Loaders add these.
inline constexpr auto kOwnerMarkers = std::to_array<std::string_view>(
    {"[parameters]", "[gradients]", "[optimizer state]", "[buffers]"});

}  // namespace gpuprof::capture
