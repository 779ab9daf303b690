#include "daemon/recording/recorder.h"

#include "daemon/symbols/remote/make_symbolizer.h"
#include "lib/arch/syscalls.h"
#include "lib/base/text.h"
#include "lib/capture/format.h"
#include "lib/os/host.h"

namespace gpuprof::recording {
namespace {

constexpr int kMaxChunkEntries = 200'000;
constexpr std::size_t kMaxChunkTableBytes = 4 << 20;
// Past this the tables start anew, so that memory does not grow with time.
constexpr std::size_t kMaxTableBytes = 24 << 20;

v1::CaptureInfo capture_info(const sampling::Options& options,
                             v1::Sampler sampler) {
  v1::CaptureInfo info;
  info.set_tool_version(GPUPROF_VERSION);
  info.set_host(os::host_name());
  info.set_architecture(std::string(arch::kArchitecture));
  info.set_rate_hz(options.single_sample ? 0 : options.rate_hz);
  info.set_native(options.native);
  info.set_sampler(sampler);
  info.set_memory(options.memory);
  info.set_shapes(options.shapes);
  if (options.clock_offset) {
    *info.mutable_clock_offset() = *options.clock_offset;
  }
  return info;
}

}  // namespace

Recorder::Recorder(const sampling::Options& options, v1::Sampler sampler,
                   Nanos start, Output output)
    : builder_(capture_info(options, sampler), start),
      symbolizer_(symbols::make_symbolizer(options.symbolizer)),
      interner_(builder_, *symbolizer_),
      events_(builder_, *symbolizer_, options.snapshot,
              [this](std::uint32_t id, capture::StackId stack, Address pc) {
                return interner_.with_native(stack, pc, code_of(id));
              }),
      distributed_(builder_,
                   std::bind_front(&Recorder::intern_with_source, this)),
      output_(std::move(output)),
      chunk_period_(options.chunk_period),
      reset_period_(options.reset_period),
      wants_reset_(options.wants_reset),
      time_(start),
      reset_time_(start) {
  if (options.source) sources_.emplace();
  output_(capture::file_header());
}

void Recorder::record(const sampling::Descriptions& descriptions) {
  describe(descriptions);
  end_batch(false);
}

void Recorder::record(sampling::SampleBatch& batch) {
  describe(batch.descriptions);
  for (const notices::Notice& notice : batch.notices) add_notice(notice);
  for (const v1::DeviceReading& reading : batch.readings) {
    *builder_.chunk().add_readings() = reading;
  }
  builder_.chunk().mutable_usage()->Add(batch.usage.begin(), batch.usage.end());
  builder_.chunk().mutable_page_counts()->Add(batch.page_counts.begin(),
                                              batch.page_counts.end());
  builder_.chunk().mutable_owners()->Add(batch.owners.begin(),
                                         batch.owners.end());
  add_progress(batch);
  add_losses(batch.losses);

  for (auto& [id, process] : processes_) {
    if (process.perf_map) process.perf_map->expect_changes();
  }
  std::vector<symbols::NativeStack> stacks = unwind(batch);
  Unwound unwound = stacks;
  auto change = batch.changes.begin();
  // One round more than there are ticks: a process can end after the last.
  for (std::uint32_t tick = 0; tick <= batch.ticks.size(); ++tick) {
    for (; change != batch.changes.end() && change->tick == tick; ++change) {
      apply(*change, batch, unwound);
    }
    for (const sampling::EndedProcess& ended : batch.ended_processes) {
      if (ended.tick == tick) end_process(ended.process);
    }
    if (tick == batch.ticks.size()) break;

    const auto [weight, unsampled] = batch.ticks[tick];
    builder_.samples().add_tick(weight, unsampled);
    time_ += weight + unsampled;
    if (chunk_is_due()) finish_chunk();
  }

  if (batch.wait_survey) {
    batch.wait_survey->set_time_ns(time_);
    *builder_.chunk().add_wait_surveys() = std::move(*batch.wait_survey);
  }
  time_ += batch.unsampled_end;

  for (auto& [process, locals] : batch.locals) {
    *builder_.chunk().add_locals() = std::move(locals);
  }
  for (auto& [process, task, locals] : batch.tasks) {
    const capture::StackId stack =
        interner_.intern(task.stack.frames, task.stack.truncated);
    v1::Task& record = *builder_.chunk().add_tasks();
    record.set_process(process);
    record.set_name(valid_utf8(task.name));
    record.set_stack(stack);
    record.set_greenlet(task.is_greenlet);
    if (locals) *record.mutable_locals() = std::move(*locals);
  }
  if (batch.end) {
    add_last_states();
    builder_.chunk().mutable_end()->set_reason(*batch.end);
  }
  end_batch(batch.end.has_value());
}

capture::StackId Recorder::intern_with_source(
    std::uint32_t process, const std::vector<cpython::Frame>& frames) {
  const capture::StackId stack = interner_.intern(frames);
  if (sources_) sources_->note_stack(process, stack);
  return stack;
}

void Recorder::add_progress(const sampling::SampleBatch& batch) {
  v1::Chunk& chunk = builder_.chunk();
  chunk.mutable_step_counts()->Add(batch.step_counts.begin(),
                                   batch.step_counts.end());
  chunk.mutable_exits()->Add(batch.exits.begin(), batch.exits.end());
  for (const auto& [process, exception] : batch.crashes) {
    v1::Crash& record = *builder_.chunk().add_crashes();
    record.set_process(process);
    record.set_exception(valid_utf8(exception.type));
    record.set_message(valid_utf8(exception.message));
    record.set_stack(intern_with_source(process, exception.traceback));
  }
}

void Recorder::add_last_states() {
  for (const auto& [id, process] : processes_) {
    if (!process.ended) distributed_.add_history(process.record);
  }
}

void Recorder::end_batch(bool is_last) {
  for (const Error& error : symbolizer_->take_notices()) {
    add_notice(notices::SymbolsIncomplete{error});
  }
  if (is_last || now() - chunk_opened_ >= chunk_period_ || chunk_is_due()) {
    finish_chunk();
  }
}

const symbols::SharedCode& Recorder::code_of(std::uint32_t process) {
  symbols::SharedCode& code = processes_[process].code;
  if (!code) code = std::make_shared<const symbols::CodeMap>();
  return code;
}

// A whole batch at once, since the symbolizer may be in another process.
std::vector<symbols::NativeStack> Recorder::unwind(
    const sampling::SampleBatch& batch) {
  std::vector<symbols::UnwindJob> jobs;
  for (const sampling::Change& change : batch.changes) {
    if (change.native) {
      jobs.push_back({code_of(change.process), change.native.get()});
    }
  }
  auto stacks = symbolizer_->unwind(jobs);
  if (!stacks) return {};

  std::map<symbols::SharedCode, std::vector<Address>> addresses;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    std::vector<Address>& list = addresses[jobs[i].code];
    // A stack mostly ends as the one before it does.
    const auto& frames = (*stacks)[i].frames;
    auto fresh = frames.rbegin();
    if (i > 0 && jobs[i - 1].code == jobs[i].code) {
      const auto& earlier = (*stacks)[i - 1].frames;
      fresh =
          std::mismatch(
              frames.rbegin(), frames.rend(), earlier.rbegin(), earlier.rend(),
              [](const auto& a, const auto& b) { return a.pc == b.pc; })
              .first;
    }
    for (; fresh != frames.rend(); ++fresh) {
      if (fresh->pc != 0) list.push_back(fresh->pc);
    }
  }
  for (auto& [code, list] : addresses) interner_.learn(code, std::move(list));
  return std::move(*stacks);
}

void Recorder::add_notice(const notices::Notice& notice) {
  *builder_.chunk().add_notices() = notices::to_message(notice);
}

void Recorder::describe(const sampling::Descriptions& descriptions) {
  v1::Chunk& chunk = builder_.chunk();
  for (const v1::Process& process : descriptions.processes) {
    *chunk.add_processes() = processes_[process.id()].record = process;
  }
  for (const v1::Thread& thread : descriptions.threads) {
    threads_[thread.id()].process = thread.process();
    *chunk.add_threads() = threads_[thread.id()].record = thread;
  }
  for (const auto& [process, code] : descriptions.code_maps) {
    processes_[process].code = code;
    events_.forget_stacks(process);
  }
  for (const auto& [process, origin] : descriptions.perf_map_origins) {
    processes_[process].perf_map =
        std::make_shared<symbols::PerfMapFile>(origin);
  }
  for (const auto& [process, index] : descriptions.module_indices) {
    events_.name_modules_from(process, index);
  }
  for (const auto& [process, origin] : descriptions.source_origins) {
    if (sources_) sources_->add_process(process, origin);
  }
  for (const auto& [process, program] : descriptions.pytorch_programs) {
    compiles_.add_process(process, program);
    distributed_.add_process(process, program);
  }
}

void Recorder::add_losses(const v1::Losses& losses) {
  v1::Losses& total = *builder_.chunk().mutable_losses();
  total.set_late_ticks(total.late_ticks() + losses.late_ticks());
  total.set_throttled_ticks(total.throttled_ticks() + losses.throttled_ticks());
  total.set_cpu_throttled_ticks(total.cpu_throttled_ticks() +
                                losses.cpu_throttled_ticks());
  total.set_interrupts(total.interrupts() + losses.interrupts());
  total.set_pauses(total.pauses() + losses.pauses());
  total.set_paused_ns(total.paused_ns() + losses.paused_ns());
  total.set_longest_pause_ns(
      std::max(total.longest_pause_ns(), losses.longest_pause_ns()));
}

void Recorder::apply(sampling::Change& change, sampling::SampleBatch& batch,
                     Unwound& unwound) {
  ThreadState& thread = threads_[change.thread];
  thread.process = change.process;
  thread.stack.reset();
  ThreadSample& sample = thread.sample;

  const bool same_root =
      sample.condition.truncated == change.condition.truncated;
  sample.python_path.resize(
      same_root ? std::min(sample.python_path.size(), change.kept_frames) : 0);
  sample.python.resize(change.kept_frames);
  const auto fresh = std::span(batch.frames)
                         .subspan(change.first_new_frame, change.new_frames);
  std::ranges::move(fresh, std::back_inserter(sample.python));
  std::erase_if(sample.modules, [&](const sampling::ModuleCall& call) {
    return call.frame >= change.kept_frames;
  });
  std::ranges::move(change.modules, std::back_inserter(sample.modules));
  sample.condition = change.condition;

  if (change.condition.native_missing) sample.native.reset();
  if (change.native) {
    sample.native.reset();
    sample.native_lost = unwound.empty();
    if (!unwound.empty()) {
      sample.native = std::move(unwound.front());
      unwound = unwound.subspan(1);
    }
    sample.native_clipped = change.native->clipped;
    sample.code = code_of(change.process);
    sample.perf_map = processes_[change.process].perf_map;
    change.native.reset();
  }
  write_sample(change.thread, thread);
  if (change.condition.activity == v1::ACTIVITY_GONE) {
    threads_.erase(change.thread);
  }
}

void Recorder::end_process(std::uint32_t process) {
  for (auto& [id, thread] : threads_) {
    if (thread.process != process) continue;
    thread.sample = {};
    thread.stack.reset();
    write_sample(id, thread);
  }
  std::erase_if(threads_, [process](const auto& entry) {
    return entry.second.process == process;
  });
  processes_[process].ended = true;
  if (!processes_[process].streaming) forget_process(process);
}

void Recorder::forget_process(std::uint32_t process) {
  processes_.erase(process);
  compiles_.end_process(process);
  distributed_.end_process(process);
  if (sources_) sources_->end_process(process);
}

void Recorder::record(const sampling::AgentEvents& events) {
  std::vector<Address> addresses;
  for (const v1::Frame& frame : events.batch.frames()) {
    if (frame.kind() == v1::Frame::NATIVE) addresses.push_back(frame.address());
  }
  interner_.learn(code_of(events.process), std::move(addresses));
  events_.record(events);
  distributed_.note_events(events.process, events.batch.events());
  ProcessState& process = processes_[events.process];
  process.streaming = !events.is_last;
  if (events.is_last && (process.ended || process.record.id() == 0)) {
    forget_process(events.process);
  }
  end_batch(false);
}

void Recorder::write_sample(std::uint32_t id, ThreadState& thread) {
  const sampling::Condition& condition = thread.sample.condition;
  if (!thread.stack) {
    thread.stack = condition.activity == v1::ACTIVITY_GONE
                       ? capture::kEmptyStack
                       : interner_.intern(thread.sample);
  }
  const capture::StackId stack = *thread.stack;
  const capture::StringId syscall =
      condition.syscall < 0
          ? 0
          : builder_.string(arch::syscall_name(condition.syscall));

  compiles_.note_stack(thread.process, stack);
  if (sources_) sources_->note_stack(thread.process, stack);
  builder_.samples().add_change(
      {id, stack, condition.activity, condition.holds_gil, syscall});
}

bool Recorder::chunk_is_due() {
  const v1::Chunk& chunk = builder_.chunk();
  return time_ - chunk.begin_ns() >= chunk_period_ ||
         capture::entries_of(chunk.samples()) >= kMaxChunkEntries ||
         events_.events_in_chunk() >= kMaxChunkEntries ||
         builder_.new_table_bytes() >= kMaxChunkTableBytes;
}

void Recorder::reset_tables() {
  reset_time_ = time_;
  reset_at_ = now();
  builder_.reset();
  interner_.forget_ids();
  events_.forget();
  distributed_.repeat_groups();
  for (const auto& [id, process] : processes_) {
    if (process.record.id() != 0) {
      *builder_.chunk().add_processes() = process.record;
    }
  }
  for (auto& [id, thread] : threads_) {
    if (thread.record.id() != 0) {
      *builder_.chunk().add_threads() = thread.record;
    }
    thread.sample.python_path.clear();
    thread.stack.reset();
  }
}

void Recorder::finish_chunk() {
  for (const auto& [process, stack] : compiles_.complete()) {
    if (sources_) sources_->note_stack(process, stack);
  }
  if (sources_) sources_->complete(builder_.chunk());
  output_(builder_.finish(time_));
  chunk_opened_ = now();

  // Events go on while ticks are put off, so both clocks count.
  if (builder_.table_bytes() > kMaxTableBytes || compiles_.needs_reset() ||
      std::max(time_ - reset_time_, now() - reset_at_) >= reset_period_ ||
      wants_reset_()) {
    reset_tables();
  }
  for (auto& [id, thread] : threads_) {
    if (thread.sample.condition.activity != v1::ACTIVITY_GONE) {
      write_sample(id, thread);
    }
  }
}

}  // namespace gpuprof::recording
