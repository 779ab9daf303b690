#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "lib/profile/chunks/pool_replay.h"
#include "lib/profile/chunks/producer.h"
#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Sorts allocators' events into pools.
class MemoryLoader {
 public:
  struct Event {
    v1::EventType::Kind kind;
    Nanos time;
    std::uint64_t id;
    std::uint64_t amount;
    std::uint32_t tid;
    StackId stack;
  };
  struct Pool {
    PoolReplay replay;
    // PyTorch's allocators report in order. CUDA's events are sorted at the
    // end.
    bool in_order;
    std::vector<Event> to_sort = {};
  };

  explicit MemoryLoader(const LoadOptions& options) : options_(options) {}

  Pool& pool(std::size_t process, const std::string& name, std::uint32_t device,
             StackTree& stacks);
  void add(Pool& pool, const Event& event, const StackTree& stacks);

  // A site's `thread` is still a tid afterwards.
  void finish(Profile& profile) &&;

 private:
  void play(PoolReplay& replay, const Event& event, const StackTree& stacks);
  bool is_in_backward(StackId stack, const StackTree& stacks);

  LoadOptions options_;
  std::vector<bool> in_backward_ = {false};  // By stack.
  std::map<std::tuple<std::size_t, std::string, std::uint32_t>, Pool> pools_;
};

// PyTorch's CUDA allocator at one moment. Each allocated block is a site.
MemoryPool pool_of_segments(std::size_t process, std::uint32_t device,
                            std::vector<Segment> segments, StackTree& stacks);

// Adds a pool for each device in the snapshot.
void add_snapshot(const v1::Snapshot& snapshot, Producer& producer,
                  Profile& profile);

}  // namespace gpuprof::profile
