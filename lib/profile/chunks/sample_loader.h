#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/capture/samples.h"
#include "lib/profile/chunks/producer.h"
#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Adds up chunks' samples into a profile's cells, spans and timing. Every call
// must get the same profile.
class SampleLoader {
 public:
  explicit SampleLoader(const LoadOptions& options) : options_(options) {}

  void add(const v1::Chunk& chunk, Producer& producer, Profile& profile);

 private:
  struct CellKey {
    std::uint32_t thread;
    StackId stack;
    std::uint32_t state;

    bool operator==(const CellKey&) const = default;
  };
  struct CellHash {
    std::size_t operator()(const CellKey& key) const noexcept {
      return hash_of(key.thread, key.stack, key.state);
    }
  };

  std::uint32_t cell_of(const capture::Sample& sample, Producer& producer,
                        Profile& profile);
  void add_timing(const v1::Chunk& chunk, const Producer& producer,
                  Profile& profile);

  LoadOptions options_;
  // Indices in the profile.
  std::map<State, std::uint32_t> states_;
  std::unordered_map<CellKey, std::uint32_t, CellHash> cells_;
  // By capture, the end of its last chunk.
  std::unordered_map<std::size_t, Nanos> ends_;
};

}  // namespace gpuprof::profile
