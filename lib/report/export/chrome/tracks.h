// The tracks of a Chrome trace: their numbers, their names, and what nests.
#pragma once

#include <queue>
#include <set>
#include <string>
#include <vector>

#include "lib/os/clock.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// Hands out pids and tids. A number that is taken gets a substitute.
class TrackNumbers {
 public:
  void reserve(std::int64_t number) { taken_.insert(number); }
  std::int64_t claim(std::int64_t wanted);
  std::int64_t substitute();

 private:
  std::set<std::int64_t> taken_;
  std::int64_t next_ = 10'000'000;  // No pid of Linux is as high.
};

// The array "traceEvents", an event a line.
class EventList {
 public:
  EventList(Output& output, Nanos origin) : output_(output), origin_(origin) {}

  // `members` is the inside of an object.
  void add(std::string_view members);

  void describe_process(std::int64_t pid, std::string_view name,
                        std::string_view labels);
  void describe_thread(std::int64_t pid, std::int64_t tid,
                       std::string_view name);

 private:
  void add_metadata(std::string_view name, std::int64_t pid, std::int64_t tid,
                    std::string_view key, std::string_view value);

  Output& output_;
  Nanos origin_;
  std::string_view separator_ = "\n{";
  int described_ = 0;  // Viewers are told to keep the order of description.
};

// One row of a viewer. Slices that would cross others go to rows beside it.
class Track {
 public:
  struct Identity {
    std::int64_t pid;
    std::int64_t tid;
    std::string name;
  };

  Track(Identity identity, TrackNumbers& numbers, EventList& list);

  // Slices must come by their starts, and the longer first. `what` holds the
  // members "cat" and "name", and `arguments` those of "args".
  void add_slice(std::string_view what, Nanos start, Nanos end,
                 std::string_view arguments);

  // One end of an arrow from a launch to its work, on the latest slice.
  enum class Flow { kStart, kEnd };
  void add_flow(Flow flow, std::uint64_t id, Nanos time);

 private:
  std::size_t choose_row(Nanos start, Nanos end);
  void add_row(std::int64_t tid, std::string_view name);

  Identity identity_;
  TrackNumbers& numbers_;
  EventList& list_;
  std::vector<std::string> rows_;  // The members "pid" and "tid" of each.
  std::size_t latest_row_ = 0;
  std::vector<Nanos> open_ends_;  // Of the first row, outermost first.
  // When each of the other rows is free, soonest first.
  std::priority_queue<std::pair<Nanos, std::size_t>,
                      std::vector<std::pair<Nanos, std::size_t>>,
                      std::greater<>>
      free_at_;
};

}  // namespace gpuprof::report
