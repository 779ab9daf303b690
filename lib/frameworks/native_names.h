// How native frames of PyTorch and CPython are shown: as an operator, under a
// shorter name, or not at all.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuprof::frameworks {

// "aten::mm" or "AddmmBackward0", if this function is where PyTorch enters it.
std::optional<std::string> operator_entered_by(std::string_view function);

// Whether it passes an operator on to its next layer, and so repeats its name.
bool is_redispatch(std::string_view function);

// Whether the function only passes calls on, in PyTorch's dispatcher or a PLT.
bool is_dispatch_plumbing(std::string_view function);

// Likewise, for a function in the same file as CPython itself.
bool is_interpreter_plumbing(std::string_view function);

// "std::vector<int>::push_back" becomes "std::vector<>::push_back".
std::string without_template_arguments(std::string_view function);

// The node of a backward pass that a native function applies. Empty if none.
std::string node_entered_by(std::string_view function);

// Whether the engine's operator of this name is around that node. Any may be
// around one whose name is empty.
bool evaluates_node(std::string_view evaluation, std::string_view node);

}  // namespace gpuprof::frameworks
