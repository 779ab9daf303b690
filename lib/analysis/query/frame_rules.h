// What a native function's name says about it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/analysis/model.h"

namespace gpuprof::analysis {

// "aten::mm" or "AddmmBackward0", if this function is where PyTorch enters it.
std::optional<std::string> operator_entered_by(std::string_view function);

// Whether it passes an operator on to its next layer, and so repeats its name.
bool is_redispatch(std::string_view function);

// Whether the frame only passes calls on, in CPython, PyTorch's dispatcher or a
// PLT.
bool is_plumbing(const Frame& frame);

// "std::vector<int>::push_back" becomes "std::vector<>::push_back".
std::string without_template_arguments(std::string_view function);

// Whether a Python file is neither an installed package nor the standard
// library.
bool is_own_code(std::string_view file);

}  // namespace gpuprof::analysis
