#pragma once

#include <map>
#include <set>
#include <string>

#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Sums up NVML's readings, for each device.
class ReadingLoader {
 public:
  // `processes` are those of the reading, as indices in the profile.
  void add(const v1::DeviceReading& reading,
           std::span<const std::size_t> processes);

  // Gives a GPU that an agent has named its readings. Returns whether NVML saw
  // the GPU's process on it.
  bool claim(Gpu& gpu);
  // Adds a GPU for each use that no agent has told of.
  void add_unclaimed(Profile& profile) const;

 private:
  struct Mean {
    double sum = 0;
    double count = 0;

    double add(double value) { return (sum += value) / ++count; }
  };
  struct Device {
    std::string name;
    std::set<std::size_t> processes;
    bool is_claimed = false;
    DeviceUse use;
    Mean utilization;
    Mean power;
    Mean clock;
    Mean throttled_clock;
  };

  static void add_health(const v1::DeviceReading& reading, Device& device);

  std::map<std::string, Device> devices_;  // By UUID.
};

}  // namespace gpuprof::profile
