#pragma once

#include <array>
#include <map>

#include "daemon/incidents/triggers/trigger.h"
#include "lib/analysis/usage/growth.h"

namespace gpuprof::incidents {

// A series of sizes, at scales from seconds to hours.
class Trend {
 public:
  static constexpr std::size_t kScales = 6;

  void add(Nanos time, std::uint64_t bytes);
  // Up to now, if it is steady at that scale. Each is four times the one
  // before.
  std::optional<analysis::Growth> growth(std::size_t scale) const;

 private:
  // The lowest level of each of the last few intervals.
  std::array<std::vector<analysis::Level>, kScales> lowest_;
};

// A job's memory grows steadily, and what is free will not last much longer
// than that has gone on.
class MemoryTrigger {
 public:
  void add_process(int pid, Nanos time, std::uint64_t bytes);
  void forget_process(int pid) { processes_.erase(pid); }

  // `name` tells a GPU from the others, and `pid` is a process that uses it.
  struct Reading {
    v1::Alarm::Limit limit = v1::Alarm::HOST;
    std::string name = {};
    int pid = 0;
    Nanos time = 0;
    std::uint64_t limit_bytes = 0;
    std::uint64_t free_bytes = 0;
  };
  void add_limit(const Reading& reading);

  // A job that has made steps since `training_since` is past its start-up.
  void check(Nanos time, Nanos training_since, Alarms& alarms);

 private:
  struct Limit {
    Reading last;
    Trend used;
  };

  std::optional<v1::Alarm> alarm_at(const Limit& limit, std::size_t scale,
                                    Nanos training_since) const;

  std::map<int, Trend> processes_;
  std::map<std::pair<v1::Alarm::Limit, std::string>, Limit> limits_;
  std::optional<v1::Alarm> alarm_;
};

}  // namespace gpuprof::incidents
