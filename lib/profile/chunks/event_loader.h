#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/profile/chunks/memory_loader.h"
#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Adds up agents' events and NVML's readings.
class EventLoader {
 public:
  // What a producer's ids and times mean in the profile.
  struct Context {
    std::span<const std::string> strings;
    std::span<const StackId> stacks;
    Nanos start;
  };

  EventLoader(Profile& profile, const LoadOptions& options)
      : profile_(profile),
        range_(options.range),
        keeps_timeline_(options.timeline),
        memory_(profile, options) {}

  MemoryLoader& memory() { return memory_; }

  void add(const v1::Events& events, std::size_t process,
           const Context& context);
  void add(const v1::Device& device, std::size_t process);
  void add(const v1::DeviceReading& reading,
           std::span<const std::size_t> processes, Nanos start);

  // Once the profile has all its threads.
  void finish();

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
  struct Readings {
    std::string name;
    std::vector<std::size_t> processes;
    DeviceUse use;
    int utilizations = 0;
    int powers = 0;
  };

  bool is_in_range(Nanos since_start) const;
  std::uint32_t type_index(const v1::EventType& record, const Context& context);
  std::uint32_t thread_of(
      const Key& key,
      std::map<std::pair<std::size_t, int>, std::uint32_t>& known);
  void finish_gpus();

  Profile& profile_;
  TimeRange range_;
  bool keeps_timeline_;
  MemoryLoader memory_;
  std::map<EventType, std::uint32_t> types_;
  std::unordered_map<Key, std::uint32_t, KeyHash>
      cells_;  // In Profile::events.
  std::map<std::pair<std::size_t, std::uint32_t>, GpuWork> work_;
  std::map<std::string, Readings> readings_;  // By UUID.
};

}  // namespace gpuprof::profile
