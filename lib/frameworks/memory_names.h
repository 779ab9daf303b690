// The names by which findings about memory know PyTorch and its neighbours.
// tests/programs/framework_names.cpp lists each for the test against wheels.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "lib/frameworks/names.h"

namespace gpuprof::frameworks {

inline constexpr std::string_view kCuptiLibrary = "libcupti";

// These define the nodes of autograd graphs.
inline constexpr auto kAutogradLibraries =
    std::to_array<std::string_view>({"libtorch_cpu.so", "libtorch_python.so"});

// Parts of the mangled names of those nodes' types: of built-in operators, and
// of functions in Python, which include compiled graphs.
inline constexpr auto kAutogradNodeTypes = std::to_array<std::string_view>(
    {"N5torch8autograd9generated", "N5torch8autograd6PyNodeE"});

constexpr bool is_autograd_node_type(std::string_view mangled) {
  return std::ranges::any_of(kAutogradNodeTypes, [=](std::string_view part) {
    return mangled.find(part) != mangled.npos;
  });
}

// Every forward pass of a module runs under this.
inline constexpr PythonFunction kModuleCall = {"torch/nn/modules/module.py",
                                               "_call_impl"};

// What is allocated under these is a model's weights. The first stands for the
// constructors of all layers.
inline constexpr auto kModelLoaders = std::to_array<PythonFunction>({
    {"torch/nn/modules/", "__init__"},
    {"torch/nn/modules/module.py", "_apply"},
    {"torch/nn/modules/module.py", "load_state_dict"},
    {"torch/serialization.py", "load"},
    {"transformers/modeling_utils.py", "from_pretrained"},
});

constexpr bool loads_model(std::string_view path, std::string_view function) {
  return std::ranges::any_of(kModelLoaders, [&](const PythonFunction& known) {
    return known.is(path, function);
  });
}

}  // namespace gpuprof::frameworks
