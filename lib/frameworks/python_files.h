// What the path of a Python file says about whose code it is.
#pragma once

#include <array>
#include <string_view>

namespace gpuprof::frameworks {

// Where installers put packages.
inline constexpr auto kPackageFolders =
    std::to_array<std::string_view>({"/site-packages/", "/dist-packages/"});

// Whether `path` is the file `module`, or is in that folder, wherever the
// package is installed. Only whole folder names match: "torch/cuda/" is not in
// "/pytorch/cuda/x.py".
constexpr bool is_in_module(std::string_view path, std::string_view module) {
  for (std::size_t at = path.find(module); at != path.npos;
       at = path.find(module, at + 1)) {
    if (at == 0 || path[at - 1] == '/') return true;
  }
  return false;
}

// Whether the file is part of the package `torch`. A project or an environment
// of that name is not.
bool is_pytorch_file(std::string_view path);

// Whether the file is neither an installed package nor the standard library.
bool is_own_code(std::string_view path);

// Whether a trace's path is of a well-known package other than PyTorch, such as
// transformers or vllm.
bool is_traced_library(std::string_view path);

// The path of an installed file from its package onwards.
std::string_view without_install_folder(std::string_view path);

}  // namespace gpuprof::frameworks
