#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/os/clock.h"

namespace gpuprof::profile::traces {

using Dimensions = std::array<std::uint32_t, 3>;  // Zeros if unknown.

// What matters in an element of "traceEvents". The texts are valid UTF-8, and
// last until the next call of the parser or the stream.
struct EventFields {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  std::string_view pid;  // These two may be numbers or names.
  std::string_view tid;
  std::optional<Nanos> start;
  std::optional<Nanos> duration;

  // From "args".
  std::string_view given_name;  // To a process or a thread.
  std::string_view call_from;
  std::string_view own_call_from;  // These two are gpuprof's.
  bool is_sampled = false;
  std::optional<std::uint32_t> device;
  std::optional<std::uint32_t> stream;
  std::uint32_t graph = 0;
  std::uint64_t correlation = 0;
  std::uint64_t bytes = 0;
  Dimensions grid = {};
  Dimensions block = {};
};

// From the arguments of a collective's annotation, or of record_param_comms.
struct CollectiveFields {
  std::string name;
  std::string group;
  std::string group_description;
  std::string dtype;
  std::optional<std::uint64_t> elements;  // Of its inputs.
  std::optional<std::uint64_t> output_elements;
  std::uint32_t sequence = 0;
  // With record_shapes.
  std::vector<std::uint64_t> input_elements;
  std::vector<std::string> input_types;
};

struct DistributedInfo {
  struct Group {
    std::string name;
    std::string description;
    std::vector<int> ranks;
  };

  std::optional<int> rank;
  std::vector<Group> groups;
};

// Parses the values that a JsonStream yields, and relies on its padding.
class EventParser {
 public:
  EventParser();
  ~EventParser();

  // Empty if it is no valid object. Of phases other than "X" and "M", only the
  // phase is read.
  std::optional<EventFields> event(std::string_view json);

  std::string text(std::string_view json);
  DistributedInfo distributed_info(std::string_view json);
  CollectiveFields collective(std::string_view json);  // Of an event.
  std::map<std::uint32_t, std::string> device_names(
      std::string_view device_properties);

 private:
  class Documents;
  std::unique_ptr<Documents> documents_;
};

}  // namespace gpuprof::profile::traces
