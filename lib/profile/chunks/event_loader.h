#pragma once

#include <map>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/capture/events.h"
#include "lib/profile/chunks/devices/reading_loader.h"
#include "lib/profile/chunks/distributed/collective_loader.h"
#include "lib/profile/chunks/memory_loader.h"
#include "lib/profile/chunks/producer.h"
#include "lib/profile/owners/owner_loader.h"
#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Adds up agents' events and NVML's readings. Every call must get the same
// profile, but a copy of the loader may finish a copy of it.
class EventLoader {
 public:
  explicit EventLoader(const LoadOptions& options)
      : range_(options.range),
        keeps_timeline_(options.timeline),
        memory_(options),
        owners_(options.range) {}

  void add(const v1::Chunk& chunk, Producer& producer, Profile& profile);

  // Once the profile has all its threads.
  void finish(Profile& profile) &&;

 private:
  struct Key {
    std::uint32_t process;
    std::uint32_t tid;
    StackId stack;
    std::uint32_t type;

    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const {
      return hash_of(key.process, key.tid, key.stack, key.type);
    }
  };
  struct GpuWork {
    Gpu gpu;
    std::vector<Interval> intervals;
  };

  bool is_in_range(Nanos since_start) const;
  std::uint32_t type_index(const v1::EventType& record,
                           const Producer& producer, Profile& profile);
  void add_events(const v1::Events& events, Producer& producer,
                  Profile& profile);
  void add_operator(Key key, const capture::Event& event, Nanos start,
                    Profile& profile);
  void add_reading(const v1::DeviceReading& reading, Producer& producer,
                   Profile& profile);
  void add_last_states(const v1::Chunk& chunk, Producer& producer,
                       Profile& profile) const;
  void finish_gpus(Profile& profile);

  TimeRange range_;
  bool keeps_timeline_;
  MemoryLoader memory_;
  OwnerLoader owners_;
  std::map<EventType, std::uint32_t> types_;
  std::unordered_map<Key, std::uint32_t, KeyHash>
      cells_;  // In Profile::events.
  // In Profile::operators. The type is one for FLOPs on a GPU.
  std::unordered_map<Key, std::uint32_t, KeyHash> operators_;
  std::map<std::pair<std::size_t, std::uint32_t>, GpuWork> work_;
  ReadingLoader readings_;
  CollectiveLoader collectives_;
};

}  // namespace gpuprof::profile
