// An operator's inputs as text, in the qualified name of its frame:
//
//     float32[8,64], (int64[2]; int64[3]), _
//
// That is a tensor, a list of tensors, and any other input.
#pragma once

#include <string_view>

namespace gpuprof::frameworks {

inline constexpr std::string_view kInputSeparator = ", ";
inline constexpr std::string_view kListSeparator = "; ";
inline constexpr std::string_view kOtherInput = "_";
// A tensor whose sizes or dtype are unknown, and the rest of a long list.
inline constexpr std::string_view kUnknownInput = "?";

}  // namespace gpuprof::frameworks
