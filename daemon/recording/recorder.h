#pragma once

#include <functional>
#include <map>
#include <optional>

#include "daemon/recording/compile_recorder.h"
#include "daemon/recording/distributed/distributed_recorder.h"
#include "daemon/recording/event_recorder.h"
#include "daemon/recording/source_recorder.h"
#include "daemon/recording/stack_interner.h"
#include "daemon/sampling/options.h"

namespace gpuprof::recording {

// Turns batches into the bytes of a capture file. All the slow work is here,
// off the sampling thread: unwinding, symbols and compression. It belongs to
// the recording thread.
class Recorder {
 public:
  using Output = std::function<void(std::string_view)>;

  Recorder(const sampling::Options& options, v1::Sampler sampler, Nanos start,
           Output output);

  // These move stacks out of the batch.
  void record(sampling::SampleBatch& batch);
  void record(const sampling::Descriptions& descriptions);
  void record(const sampling::AgentEvents& events);

 private:
  struct ProcessState {
    v1::Process record;
    symbols::SharedCode code;
    std::shared_ptr<symbols::PerfMapFile> perf_map;
    // An agent's last events come after its process has ended.
    bool streaming = false;
    bool ended = false;
  };
  struct ThreadState {
    std::uint32_t process = 0;
    v1::Thread record;
    ThreadSample sample;
    std::optional<capture::StackId> stack;  // Of `sample`, once it is interned.
  };

  // One for each of a batch's stack copies, in order. Empty if they are lost.
  using Unwound = std::span<symbols::NativeStack>;

  const symbols::SharedCode& code_of(std::uint32_t process);
  std::vector<symbols::NativeStack> unwind(const sampling::SampleBatch& batch);
  void describe(const sampling::Descriptions& descriptions);
  void add_notice(const notices::Notice& notice);
  capture::StackId intern_with_source(
      std::uint32_t process, const std::vector<cpython::Frame>& frames);
  void add_progress(const sampling::SampleBatch& batch);
  void add_last_states();
  void end_batch(bool is_last);
  void apply(sampling::Change& change, sampling::SampleBatch& batch,
             Unwound& unwound);
  void end_process(std::uint32_t process);
  void forget_process(std::uint32_t process);
  void write_sample(std::uint32_t id, ThreadState& thread);
  void add_losses(const v1::Losses& losses);
  bool chunk_is_due();
  void reset_tables();
  void finish_chunk();

  capture::ChunkBuilder builder_;
  std::unique_ptr<symbols::Symbolizer> symbolizer_;
  StackInterner interner_;
  EventRecorder events_;
  CompileRecorder compiles_{builder_};
  DistributedRecorder distributed_;
  std::optional<SourceRecorder> sources_;
  Output output_;
  const Nanos chunk_period_;
  const Nanos reset_period_;
  const std::function<bool()> wants_reset_;
  std::map<std::uint32_t, ProcessState> processes_;
  std::map<std::uint32_t, ThreadState> threads_;
  Nanos time_;        // Of the last tick.
  Nanos reset_time_;  // What that was at the last reset.
  Nanos reset_at_ = now();
  Nanos chunk_opened_ = now();
};

}  // namespace gpuprof::recording
