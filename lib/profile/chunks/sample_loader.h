#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "lib/capture/samples.h"
#include "lib/profile/chunks/producer.h"
#include "lib/profile/id_index.h"
#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Adds up chunks' samples into a profile's cells, spans and timing. Every call
// must get the same profile.
class SampleLoader {
 public:
  explicit SampleLoader(const LoadOptions& options) : options_(options) {}

  void add(const v1::Chunk& chunk, Producer& producer, Profile& profile);

 private:
  std::uint32_t cell_of(const capture::Sample& sample, Producer& producer,
                        Profile& profile);
  void add_timing(const v1::Chunk& chunk, const Producer& producer,
                  Profile& profile);

  LoadOptions options_;
  // Indices in the profile.
  std::map<State, std::uint32_t> states_;
  IdIndex cells_;
  // By capture, the end of its last chunk.
  std::unordered_map<std::size_t, Nanos> ends_;
};

}  // namespace gpuprof::profile
