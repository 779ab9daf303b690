#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>

#include "daemon/recording/module_frames.h"
#include "daemon/recording/snapshot_recorder.h"
#include "daemon/sampling/batch.h"
#include "daemon/symbols/symbolizer.h"
#include "lib/capture/chunk_builder.h"
#include "lib/capture/events.h"
#include "lib/capture/tables.h"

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

  std::size_t events_in_chunk() const {
    return chunk_ == builder_.chunk().sequence() ? events_in_chunk_ : 0;
  }

  // To be called before the process's first events.
  void name_modules_from(std::uint32_t process,
                         std::shared_ptr<models::SharedIndex> index) {
    streams_[process].modules.emplace(std::move(index));
    forget_stacks(process);
  }

  // The process has loaded a library, so addresses may have names by now.
  void forget_stacks(std::uint32_t process);

  // To be called when the builder is reset.
  void forget();

 private:
  // What an agent has defined since it last started its tables anew.
  struct Generation {
    struct Type {
      v1::EventType record;
      std::string demangled = {};
      int place =
          0;  // Among the current chunk's types, plus one. Zero: not there.
      bool used = false;
    };

    std::uint32_t number = 0;
    capture::Tables tables = {};
    capture::StackTranslator translator = {};
    std::vector<Type> types = {{}};
    std::size_t type_bytes = 0;
    // For each stack, the longest part of it that ends in a module.
    std::vector<capture::StackId> module_stacks = {capture::kEmptyStack};
  };
  struct Stream {
    std::array<Generation, 2> generations;
    std::map<std::uint32_t, v1::Device> devices;
    SnapshotRecorder snapshot;
    std::optional<AgentModules> modules;
    int notices = 0;
    bool broken = false;
    std::optional<capture::EventWriter> output;  // In the current chunk.
  };

  static bool extend(Generation& generation, const v1::AgentBatch& batch);
  void demangle_kernels(Generation& generation, const v1::Events& events);
  void name_modules(Stream& stream, const sampling::AgentEvents& events);
  void begin_chunk();
  bool add_events(Stream& stream, const sampling::AgentEvents& events);

  void add_devices_and_notices(Stream& stream,
                               const sampling::AgentEvents& events);
  capture::StackId intern_stack(Stream& stream, std::uint32_t id,
                                std::uint32_t process);
  int place_of_type(Generation& generation, std::uint32_t index,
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
