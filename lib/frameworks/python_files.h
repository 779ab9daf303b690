// What the path of a Python file says about whose code it is.
#pragma once

#include <array>
#include <cstdint>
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

enum class Origin : std::uint8_t {
  kProject,  // Not installed, and so probably the user's.
  kLibrary,
  kPyTorch,  // The package `torch`, and no project or environment of that name.
  kPython,   // The standard library, and generated code.
};

Origin origin_of(std::string_view path, std::string_view function = {});

// Whether Inductor has generated the file, wherever its cache is.
bool is_generated_by_inductor(std::string_view path);

// The top-level package or module of an installed file, as "numpy" or "six.py".
// Empty for any other file.
std::string_view installed_package(std::string_view path);

// Whether the package's commands exist to start other people's code.
bool is_launcher_package(std::string_view package);

// The path of an installed file from its package onwards.
std::string_view without_install_folder(std::string_view path);

// For FrameClass::short_path_start. An absurdly long path is shown whole.
constexpr std::uint16_t start_of_ending(std::string_view path,
                                        std::string_view ending) {
  const std::size_t start = path.size() - ending.size();
  return start > UINT16_MAX ? 0 : start;
}

}  // namespace gpuprof::frameworks
