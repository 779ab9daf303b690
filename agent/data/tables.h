#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lib/base/bytes.h"

namespace gpuprof::agent {

// The values of the enums are those of proto/capture.proto.
struct Frame {
  enum Kind : std::uint32_t {
    kPython = 1,
    kNative,
    kMarker,
    kRange,
    kOperator,
    kModule
  };
  // In place of a line, which CPython's JIT does not keep up to date.
  static constexpr std::uint32_t kInJit = UINT32_MAX;

  Address address = 0;
  Kind kind = kMarker;
  std::uint32_t name = 0;
  std::uint32_t qualified_name = 0;
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t function_line = 0;

  bool operator==(const Frame&) const = default;
};

struct EventType {
  enum Kind : std::uint32_t {
    kKernel = 1,
    kCopy,
    kMemset,
    kLaunch,
    kSync,
    kRange,
    kMemoryCall,
    kAllocation,
    kFree,
    kOutOfMemory,
    kTotals,
    kSampledAllocation,
    kSampledFree,
    kGraphNode,
    kProcessSize,
    kOperator,
    kCollective,
    kCollectiveWork,
    kKindCount  // Not a kind: one more than the highest.
  };

  Kind kind = kKernel;
  std::uint32_t name = 0;
  std::uint32_t device = 0;
  std::uint32_t stream = 0;
  std::uint32_t graph = 0;
  std::array<std::uint32_t, 3> grid = {};
  std::array<std::uint32_t, 3> block = {};
  std::uint32_t group = 0;
  std::uint32_t group_description = 0;
  std::uint32_t dtype = 0;
  std::uint32_t peer : 31 = 0;
  std::uint32_t has_kernels : 1 = 0;

  bool operator==(const EventType&) const = default;
};

// What has been added to the tables since they were last sent.
struct Definitions {
  std::vector<std::string> strings;
  std::vector<Frame> frames;
  std::vector<std::uint32_t> stack_parents;
  std::vector<std::uint32_t> stack_frames;
  std::vector<EventType> types;
};

// Interns what events refer to. Ids count from 1. The journal's lock guards it.
class Tables {
 public:
  struct Node {
    std::uint32_t caller = 0;
    std::uint32_t frame = 0;
  };

  std::uint32_t string(std::string_view text);
  std::uint32_t stack(std::uint32_t caller, const Frame& frame);
  std::uint32_t stack(Node node);
  std::uint32_t with_marker(std::uint32_t caller, std::string_view marker);
  std::uint32_t type(const EventType& type);

  Node node(std::uint32_t stack) const { return nodes_[stack - 1]; }
  const Frame& frame(std::uint32_t id) const { return *frames_by_id_[id - 1]; }
  std::string_view text(std::uint32_t id) const {
    return id == 0 ? std::string_view() : *strings_by_id_[id - 1];
  }

  std::size_t bytes() const { return bytes_; }
  Definitions take_new();

 private:
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(std::string_view text) const {
      return std::hash<std::string_view>()(text);
    }
    std::size_t operator()(const Frame& frame) const {
      return hash_of(frame.address, frame.name, frame.qualified_name,
                     frame.file, frame.line);
    }
    std::size_t operator()(const EventType& type) const {
      return hash_of(type.name, type.device, type.stream, type.graph,
                     type.grid[0], type.grid[1], type.grid[2],
                     type.block[0] ^ type.group ^ type.peer << 16);
    }
  };

  std::unordered_map<std::string, std::uint32_t, Hash, std::equal_to<>>
      strings_;
  std::unordered_map<Frame, std::uint32_t, Hash> frames_;
  std::unordered_map<std::uint64_t, std::uint32_t> stacks_;
  std::vector<Node> nodes_;
  // These point into the maps, so tables may be moved but not copied.
  std::vector<const std::string*> strings_by_id_;
  std::vector<const Frame*> frames_by_id_;
  std::unordered_map<EventType, std::uint32_t, Hash> types_;
  Definitions new_;
  std::size_t bytes_ = 0;
};

}  // namespace gpuprof::agent
