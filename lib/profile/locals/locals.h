// The variables of a stack, which only `dump --locals` reads. The fields are as
// in v1::Locals.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/profile/stack_tree.h"

namespace gpuprof::v1 {
class Locals;
}  // namespace gpuprof::v1

namespace gpuprof::profile {

struct Variable {
  std::string name;
  bool is_argument = false;
  std::string type;
  std::string literal;
  std::optional<std::string> text;
  std::optional<std::uint64_t> length;
  std::optional<std::vector<std::int64_t>> shape;
  std::string dtype;
  std::string device;

  auto operator<=>(const Variable&) const = default;
};

struct Scope {
  std::string function;
  std::string file;
  int line = 0;
  std::vector<Variable> variables;
  bool incomplete = false;

  auto operator<=>(const Scope&) const = default;
};

struct Locals {
  std::vector<Scope> scopes;  // Innermost first.
  bool incomplete = false;

  auto operator<=>(const Locals&) const = default;
};

Locals to_locals(const v1::Locals& record);

// One for each of `frames`, which are outermost first. Null for a frame whose
// variables were not read.
std::vector<const Scope*> scopes_of(const Locals& locals,
                                    const StackTree& stacks,
                                    std::span<const FrameId> frames);

}  // namespace gpuprof::profile
