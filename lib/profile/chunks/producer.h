#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/profile/compile/compile_loader.h"
#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// What the ids and times in one producer's chunks stand for in a profile.
class Producer {
 public:
  // Of a thread whose record has not come yet.
  static constexpr std::size_t kNoProcess =
      std::numeric_limits<std::size_t>::max();

  // Adds the capture that `first` begins to the profile.
  Producer(const v1::Chunk& first, Profile& profile);

  // Interns the chunk's new frames and stacks. Call it before using its ids.
  void add_tables(const v1::Chunk& chunk, Profile& profile);

  std::size_t capture() const { return capture_; }  // In Profile::captures.
  const std::string& host() const { return host_; }
  // Unsigned, so that a damaged file's times wrap around.
  Nanos since_start(std::uint64_t time) const {
    return static_cast<Nanos>(time - start_);
  }

  const std::string& string(std::uint32_t id) const { return strings_[id]; }
  StackId stack(std::uint32_t id) const { return stacks_[id]; }

  // Indices in the profile. These add an empty entry for a new id, because a
  // record may come later than the first samples that refer to it.
  std::size_t process(std::uint32_t id, Profile& profile);
  std::uint32_t thread(std::uint32_t id, Profile& profile);
  std::optional<std::size_t> known_process(std::uint32_t id) const;

 private:
  Nanos start_;
  std::size_t capture_;
  std::string host_;
  std::vector<std::string> strings_;
  std::vector<FrameId> frames_;
  std::vector<StackId> stacks_;
  GeneratedLines generated_;
  std::unordered_map<std::uint32_t, std::size_t> processes_;
  std::unordered_map<std::uint32_t, std::uint32_t> threads_;
};

}  // namespace gpuprof::profile
