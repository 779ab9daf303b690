#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "lib/profile/compile/compiled.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Puts beneath each frame of generated code the lines that it was compiled
// from, as one producer's stacks are loaded.
class GeneratedLines {
 public:
  // `frames` has the tree's id for each of the producer's, also the chunk's.
  void add(const v1::Chunk& chunk, std::span<const FrameId> frames,
           StackTree& tree, Compiled& compiled);

  // `stack` has the producer's `frame` on top.
  StackId extend(StackId stack, std::uint32_t frame, StackTree& tree) const;

 private:
  std::unordered_map<std::uint32_t, std::vector<FrameId>> origins_;
};

// `stacks` has the tree's id for each of the producer's.
void update(CompileState& state, const v1::CompileState& record,
            std::span<const StackId> stacks);

}  // namespace gpuprof::profile
