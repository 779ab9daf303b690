#pragma once

#include <unordered_map>

#include "agent/data/tables.h"

namespace gpuprof::agent::graphs {

// Copies stacks from one set of tables to another. It is for one such pair,
// until forget().
class StackCopier {
 public:
  // What it keeps besides Python frames and markers.
  struct Kept {
    bool native = true;
    bool operators = true;  // And ranges and modules.
    bool shapes = true;
  };

  explicit StackCopier(Kept kept) : kept_(kept) {}

  // Puts the frames of `stack` on top of `base`.
  std::uint32_t copy(const Tables& from, std::uint32_t stack, Tables& to,
                     std::uint32_t base = 0);
  void forget() { copies_.clear(); }

 private:
  std::uint32_t push(const Tables& from, Frame frame, Tables& to,
                     std::uint32_t caller) const;

  Kept kept_;
  // By base and original.
  std::unordered_map<std::uint64_t, std::uint32_t> copies_;
};

}  // namespace gpuprof::agent::graphs
