#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpuprof::cpython {

inline constexpr std::string_view kSupportedVersions = "CPython 3.8 to 3.15";

struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;
  bool free_threaded = false;
  bool preview = false;  // An alpha or beta: its structures may still change.

  static Version from_hex(std::uint64_t hexversion);

  // Finds the text of sys.version in an interpreter's static data.
  static std::optional<Version> find_in(std::string_view data);

  std::string text() const;
};

}  // namespace gpuprof::cpython
