// The variables of a frame, by name.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lib/cpython/code_cache.h"

namespace gpuprof::cpython {

struct Variable {
  std::string name;
  bool is_argument = false;
  Address object = 0;  // For a cell, what is in it.

  bool operator==(const Variable&) const = default;
};

struct Variables {
  std::vector<Variable> bound;  // Arguments first.
  bool is_whole = true;
};

// At most `most`. Those of a module's own code are its globals, without the
// modules, classes and functions.
Variables variables_of(const Objects& objects, Address frame, const Code& code,
                       std::size_t most);

}  // namespace gpuprof::cpython
