#pragma once

#include <array>
#include <functional>
#include <map>

#include "daemon/sampling/batch.h"
#include "daemon/symbols/symbolizer.h"
#include "lib/capture/chunk_builder.h"

namespace gpuprof::recording {

// Moves what agents send into the capture's own tables. An agent is part of its
// target, so nothing that it sends is trusted. It belongs to the recording
// thread.
class EventRecorder {
 public:
  // Puts the frames at an address of a process on top of a stack.
  using WithNative = std::function<capture::StackId(std::uint32_t process,
                                                    capture::StackId, Address)>;

  EventRecorder(capture::ChunkBuilder& builder, symbols::Symbolizer& symbolizer,
                bool wants_snapshot, WithNative with_native)
      : builder_(builder),
        symbolizer_(symbolizer),
        wants_snapshot_(wants_snapshot),
        with_native_(std::move(with_native)) {}

  void record(const sampling::AgentEvents& events);

  // How many the current chunk has.
  std::size_t events_in_chunk() const {
    return chunk_ == builder_.chunk().sequence() ? events_in_chunk_ : 0;
  }

  // The process has loaded a library, so addresses may have names by now.
  void forget_stacks(std::uint32_t process);

  // To be called when the builder is reset.
  void forget();

 private:
  // An agent's tables. The ids beside them are ours, and zero until needed.
  struct Generation {
    struct Stack {
      std::uint32_t caller = 0;
      std::uint32_t frame = 0;
      capture::StackId id = 0;
    };
    struct Type {
      v1::EventType record;
      std::string name = {};  // Demangled.
      int place = 0;          // In the current chunk, plus one.
      bool used = false;
    };

    std::uint32_t number = 0;
    std::size_t bytes = 0;
    std::vector<std::string> strings = {""};
    std::vector<v1::Frame> frames = {{}};
    std::vector<Stack> stacks = {{}};
    std::vector<Type> types = {{}};
  };
  struct Stream {
    std::array<Generation, 2> generations;
    std::map<std::uint32_t, v1::Device> devices;
    std::string snapshot;
    int notices = 0;
    bool broken = false;

    v1::Events* output = nullptr;  // In the current chunk.
    std::uint64_t last_start = 0;
    std::uint64_t last_id = 0;
  };

  static bool extend(Generation& tables, const v1::AgentBatch& batch);
  void demangle_kernels(Generation& tables, const v1::Events& events);
  void begin_chunk();
  bool add_events(Stream& stream, const sampling::AgentEvents& events);
  void add_snapshot(Stream& stream, const sampling::AgentEvents& events);
  void add_remarks(Stream& stream, const sampling::AgentEvents& events);
  capture::StackId intern_stack(Generation& tables, std::uint32_t index,
                                std::uint32_t process);
  int place_of_type(Generation& tables, std::uint32_t index,
                    v1::Events& output);

  capture::ChunkBuilder& builder_;
  symbols::Symbolizer& symbolizer_;
  bool wants_snapshot_;
  WithNative with_native_;
  std::map<std::uint32_t, Stream> streams_;  // By process.
  std::uint64_t chunk_ = 0;
  std::size_t events_in_chunk_ = 0;
};

}  // namespace gpuprof::recording
