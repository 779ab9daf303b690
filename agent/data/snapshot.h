#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace gpuprof::agent {

// PyTorch's CUDA allocator at one moment, as AgentSnapshot in
// proto/agent.proto. The thread with the GIL fills it, and then gives it to the
// agent's thread.
struct Snapshot {
  struct Frame {
    std::string name;
    std::string file;
    std::uint32_t line = 0;
  };
  struct Block {
    enum State : std::uint32_t { kFree, kAllocated, kPendingFree };

    std::uint64_t size = 0;
    std::uint64_t requested_size = 0;
    State state = kFree;
    std::uint32_t stack = 0;  // An index into `stacks`.
  };
  struct Segment {
    std::uint32_t device = 0;
    std::uint64_t address = 0;
    std::uint64_t stream = 0;
    bool small = false;
    bool expandable = false;
    std::array<std::uint64_t, 2> pool_id = {};
    std::vector<Block> blocks = {};
  };

  std::string error = {};  // Why there is none. The rest is then empty.
  std::vector<std::vector<Frame>> stacks = {};  // Each innermost first.
  std::vector<Segment> segments = {};
};

}  // namespace gpuprof::agent
