#pragma once

#include <map>

#include "lib/profile/chunks/producer.h"
#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Gathers chunks' readings into each process's Usage.
class UsageLoader {
 public:
  explicit UsageLoader(const LoadOptions& options) : range_(options.range) {}

  void add(const v1::Chunk& chunk, const Producer& producer);

  // The profile must have its captures' durations.
  void finish(Profile& profile) const;

 private:
  TimeRange range_;
  // By process. Each has a reading on either side of the range, if there is
  // one.
  std::map<std::size_t, Usage> usage_;
};

}  // namespace gpuprof::profile
