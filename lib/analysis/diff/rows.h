// The rows of a comparison. They are those of `report`, and hold self amounts.
#pragma once

#include "lib/analysis/diff/comparison.h"
#include "lib/analysis/query/modules/module_tree.h"

namespace gpuprof::diff {

struct Row {
  // Only `name` is set where the row is no frame. Empty where it was not seen.
  Both<std::optional<profile::Frame>> frames;
  Measure measure;
  Change change = {};

  const profile::Frame& frame() const {
    return frames[kAfter] ? *frames[kAfter] : *frames[kBefore];
  }
};

// The real changes first, and the largest first.
std::vector<Row> compare_rows(const Comparison& comparison,
                              analysis::Grouping grouping);

// Likewise, but a module's amount includes those of its submodules. If there
// are several models, each name begins with its model's, as in
// "Generator:net.0".
std::vector<Row> compare_modules(const Comparison& comparison,
                                 analysis::ModuleTreeOptions options);

std::vector<std::vector<const Part*>> split_into_rows(
    const Comparison& comparison, std::span<const Part* const> parts,
    analysis::Grouping grouping);

// A name that the same thread has in another run: "main thread", "Thread-N".
std::string kind_of(const analysis::View& view, const profile::Thread& thread);

}  // namespace gpuprof::diff
