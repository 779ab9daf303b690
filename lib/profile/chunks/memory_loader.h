#pragma once

#include <map>
#include <span>
#include <tuple>

#include "lib/profile/chunks/pool_replay.h"
#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Sorts allocators' events and snapshots into pools.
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
    bool in_order;
    std::vector<Event> to_sort = {};
  };

  MemoryLoader(Profile& profile, const LoadOptions& options)
      : profile_(profile), options_(options) {}

  static bool takes(int kind) {
    return kind >= v1::EventType::ALLOCATION && kind <= v1::EventType::TOTALS;
  }

  Pool& pool(std::size_t process, const std::string& name,
             std::uint32_t device);
  void add(Pool& pool, const Event& event);
  void add(const v1::Snapshot& snapshot, std::size_t process,
           std::span<const StackId> stacks);

  // A site's `thread` is still a tid afterwards.
  void finish();

 private:
  StackId unattributed();
  void play(PoolReplay& replay, const Event& event) const;

  Profile& profile_;
  const LoadOptions& options_;
  std::map<std::tuple<std::size_t, std::string, std::uint32_t>, Pool> pools_;
};

}  // namespace gpuprof::profile
