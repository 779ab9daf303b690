#include "daemon/sampling/target/target.h"

#include <algorithm>
#include <utility>

#include "lib/os/descriptors.h"

namespace gpuprof::sampling {
namespace {

constexpr Nanos kNamingPeriod = kSecond;
// Reading names and labels takes at most one part in this many of the time.
constexpr int kNamingShare = 50;
// At higher rates, an exit or an exec costs the samples of this long before it.
constexpr Nanos kConfirmationPeriod = kMillisecond;
// The kernel visits every thread to read a process's CPU clock. So that of a
// process which has rested this long is read at only about every third tick,
// within these bounds.
constexpr Nanos kTimeUntilLongRest = 10 * kSecond;
constexpr Nanos kShortestRestPeriod = 28 * kMillisecond;
constexpr Nanos kLongestRestPeriod = 140 * kMillisecond;
// A cgroup can freeze a sleeping process without waking it.
constexpr Nanos kRestingDescriptionPeriod = 4 * kSecond;

std::unique_ptr<AddressSpace> address_space_of(
    CaptureContext& capture, const discovery::PythonProgram& program,
    const os::Status& status) {
  // gVisor, which hides where threads sleep, cannot stop a running one either.
  if (!capture.options.native || !os::ThreadProbe::sees_waits()) return nullptr;
  auto space =
      std::make_unique<AddressSpace>(program.process, program.image.memory(),
                                     capture.modules, program.runtime.module);
  space->refresh(status, now());
  return space;
}

// The kernel's own [vsyscall] page is in no file either.
bool is_generated_code(const symbols::CodeRange& range) {
  return !range.module && static_cast<std::int64_t>(range.start) > 0;
}

std::shared_ptr<const symbols::PerfMapOrigin> perf_map_origin(
    const os::Process& process, pid_t namespace_pid) {
  os::Fd root = os::open_at(process.directory(), "root", O_PATH | O_DIRECTORY);
  const std::optional<Nanos> age = process.age();
  if (!root || !age || !os::may_keep(root.get(), os::DescriptorUse::kTarget)) {
    return nullptr;
  }
  // A file's times come from a clock that lags by up to a tick.
  return std::make_shared<const symbols::PerfMapOrigin>(symbols::PerfMapOrigin{
      std::move(root), symbols::FileRights::of(process), namespace_pid,
      now(CLOCK_REALTIME) - *age - os::clock_tick()});
}

}  // namespace

Target::Target(CaptureContext& capture, const discovery::PythonProgram& program,
               const os::Status& status)
    : capture_(capture),
      program_(program),
      objects_(program.image.memory(), program_.runtime.layout),
      address_space_(address_space_of(capture, program, status)),
      record_(++capture.last_id, program, status),
      threads_(capture, program_, objects_, record().id(),
               address_space_.get()),
      agent_(program.process, program.image.memory()),
      shared_(program.process.pid()) {
  record_.set_labels(read_labels(this->program(), false, {}).process);
}

Program Target::program() const {
  return {process().pid(), image(), runtime(), interpreter()};
}

void Target::note_stop(const os::Status& status, Nanos time) {
  frozen_ = status.state != 'R' && capture_.freezer.is_frozen(process(), time);
  threads_.set_stopped(status.state == 'T' || frozen_);
}

void Target::refresh_agent(const os::Status& status) {
  agent_.refresh(status);
  // CUDA starts threads, and its variables are recorded only once it is loaded.
  if (agent_.uses_cuda() && !record().cuda()) {
    next_naming_ = 0;
    named_runs_ = 0;
  }
  record_.note_libraries(agent_);
}

void Target::refresh_agent() {
  refresh_agent(process().status().value_or(os::Status{}));
}

void Target::add_code_map(Descriptions& descriptions) {
  const auto& code = address_space_->code();
  descriptions.code_maps.emplace_back(record().id(), code);
  // Only then, since it takes a descriptor.
  if (perf_map_reported_ || !code ||
      std::ranges::none_of(*code, is_generated_code)) {
    return;
  }
  if (auto origin = perf_map_origin(process(), record().namespace_pid())) {
    descriptions.perf_map_origins.emplace_back(record().id(),
                                               std::move(origin));
    perf_map_reported_ = true;
  }
}

void Target::sample(SampleBatch& batch, Nanos time) {
  if (time < next_look_) return;
  if (!exec_guard_.has_sampled() && address_space_) {
    shared_.claim_pauses(capture_.options.max_pause);
    add_code_map(batch.descriptions);
  }
  exec_guard_.note_sample(batch);
  if (threads_.sample_gil_holders(batch, time)) return;
  // Nothing is read, and it takes CPU time to exec or to exit.
  if (threads_.is_at_rest(time)) {
    if (time >= long_rest_from_) {
      next_look_ =
          time + std::clamp(static_cast<Nanos>(2.8 * kSecond /
                                               capture_.options.rate_hz),
                            kShortestRestPeriod, kLongestRestPeriod);
    }
    return exec_guard_.confirm(batch);
  }
  next_description_ = 0;
  take_labels(batch.descriptions, time);

  if (address_space_) {
    const auto turn = shared_.turn_to_stop();
    threads_.observe(batch, time);
  } else {
    threads_.observe(batch, time);
  }
  threads_.report(batch);
  if (threads_.has_awake_threads()) long_rest_from_ = time + kTimeUntilLongRest;
  if (time - confirmed_ < kConfirmationPeriod && !threads_.has_new_threads() &&
      threads_.has_awake_threads()) {
    return;
  }
  confirmed_ = time;
  // At once, since a pool's thread may be gone before the batch is sent.
  if (confirm(batch) && threads_.has_new_threads()) {
    threads_.describe_new_threads(batch.descriptions);
    next_naming_ = 0;  // A new thread takes a moment to register its name.
  }
}

bool Target::is_naming_due(Nanos time) const {
  return time >= next_naming_ && named_runs_ != threads_.runs() &&
         !labels_.valid() && !is_last_naming_;
}

void Target::ask_for_labels() {
  named_runs_ = threads_.runs();
  next_naming_ = kNever;
  labels_ =
      capture_.labels.read(program(), record().cuda(), threads_.to_be_named());
}

void Target::await_labels() {
  if (labels_.valid()) labels_.wait();
  is_last_naming_ = true;
}

void Target::take_labels(Descriptions& descriptions, Nanos time) {
  if (!labels_.valid() ||
      labels_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return;
  }
  Labels labels;
  try {
    labels = labels_.get();
  } catch (const os::OutOfDescriptors&) {
    named_runs_ = 0;  // They are read again later.
  }
  threads_.rename(labels.threads, descriptions);
  record_.set_labels(labels.process);
  // Often at first, when a program sets itself up. But among hundreds of
  // processes that could take a CPU.
  next_naming_ =
      std::min(next_naming_,
               time + std::max(std::min(time - attached_, kNamingPeriod),
                               kNamingShare * labels.cost * capture_.targets));
}

bool Target::is_description_due(Nanos time) const {
  return time >= next_description_ || labels_.valid() || is_naming_due(time);
}

void Target::describe(SampleBatch& batch, const os::Status& status,
                      Nanos time) {
  refresh_agent(status);
  if (!exec_guard_.has_sampled()) return;
  // Spread out, so that hundreds of processes do not all delay the same tick.
  next_description_ =
      time + kRestingDescriptionPeriod +
      static_cast<Nanos>(hash_of(record().id()) % kRestingDescriptionPeriod);
  threads_.modules().end_batch(batch, time);
  note_stop(status, time);
  if (frozen_ && !std::exchange(freeze_reported_, true)) {
    batch.notices.emplace_back(notices::ProcessFrozen{process().pid()});
  }
  const bool has_run =
      std::exchange(mapped_runs_, threads_.runs()) != threads_.runs();
  if (address_space_ && has_run && address_space_->refresh(status, time) &&
      image().is_current()) {
    add_code_map(batch.descriptions);
  }
  if (address_space_ && address_space_->lacks_files() &&
      !std::exchange(missing_files_reported_, true)) {
    batch.notices.emplace_back(notices::LibrariesNotOpened{process().pid()});
  }
  if (is_naming_due(time)) ask_for_labels();
  take_labels(batch.descriptions, time);
  if (const cpython::Stack* stack = threads_.main_stack()) {
    record_.note_main_stack(*stack);
  }
  record_.report(batch.descriptions);
  if (record().pytorch() && interpreter() != 0 &&
      !std::exchange(program_reported_, true)) {
    batch.descriptions.pytorch_programs.emplace_back(record().id(), program());
  }
}

Descriptions Target::introduce() {
  Descriptions descriptions;
  record_.report(descriptions);
  if (address_space_) add_code_map(descriptions);
  descriptions.module_indices.emplace_back(record().id(),
                                           threads_.modules().shared());
  return descriptions;
}

bool Target::confirm(SampleBatch& batch) {
  if (!ended_ && !image().is_current()) end(batch);
  exec_guard_.confirm(batch);
  return !ended_;
}

void Target::end(SampleBatch& batch) {
  if (std::exchange(ended_, true)) return;
  if (exec_guard_.has_sampled()) record_.report(batch.descriptions);
  exec_guard_.end(record().id(), batch);
}

}  // namespace gpuprof::sampling
