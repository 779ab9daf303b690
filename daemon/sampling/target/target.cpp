#include "daemon/sampling/target/target.h"

#include <utility>

namespace gpuprof::sampling {
namespace {

constexpr Nanos kNamingPeriod = kSecond;
// Reading names and labels takes at most one part in this many of the time.
constexpr int kNamingShare = 10;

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
  note_stop(status, now());
  record_.read_labels(program_, objects_, interpreter());
}

void Target::note_stop(const os::Status& status, Nanos time) {
  frozen_ = status.state != 'R' && capture_.freezer.is_frozen(process(), time);
  threads_.set_stopped(status.state == 'T' || frozen_);
}

void Target::refresh_agent(const os::Status& status) {
  agent_.refresh(status);
  // CUDA starts threads, and its variables are recorded only once it is loaded.
  if (agent_.uses_cuda() && !record().cuda()) next_naming_ = 0;
  record_.note_libraries(agent_);
}

void Target::refresh_agent() {
  refresh_agent(process().status().value_or(os::Status{}));
}

void Target::add_code_map(Descriptions& descriptions) const {
  descriptions.code_maps.emplace_back(record().id(), address_space_->code());
}

void Target::sample(SampleBatch& batch, Nanos time) {
  if (!exec_guard_.has_sampled() && address_space_) {
    shared_.claim_pauses(capture_.options.max_pause);
    add_code_map(batch.descriptions);
  }
  exec_guard_.note_sample(batch);
  if (threads_.sample_gil_holders(batch, time)) return;

  if (address_space_) {
    const auto turn = shared_.turn_to_stop();
    threads_.observe(batch, time);
  } else {
    threads_.observe(batch, time);
  }
  threads_.report(batch);
  // At once, since a pool's thread may be gone before the batch is sent.
  if (confirm(batch) && threads_.has_new_threads()) {
    threads_.update_names(batch.descriptions, false);
    next_naming_ = 0;  // A new thread takes a moment to register its name.
  }
}

void Target::read_names_and_labels(Descriptions& descriptions, Nanos time) {
  const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
  threads_.update_names(descriptions, true);
  record_.read_labels(program_, objects_, interpreter());
  const Nanos cost = now(CLOCK_THREAD_CPUTIME_ID) - began;
  // Often at first, when a program sets itself up. But among hundreds of
  // processes this could leave no time for samples.
  next_naming_ = time + std::max(std::min(time - attached_, kNamingPeriod),
                                 kNamingShare * cost * capture_.targets);
}

void Target::describe(SampleBatch& batch, const os::Status& status,
                      Nanos time) {
  refresh_agent(status);
  if (!exec_guard_.has_sampled()) return;
  threads_.modules().end_batch(batch, time);
  note_stop(status, time);
  if (frozen_ && !std::exchange(freeze_reported_, true)) {
    batch.notices.emplace_back(notices::ProcessFrozen{process().pid()});
  }
  if (address_space_ && address_space_->refresh(status, time) &&
      image().is_current()) {
    add_code_map(batch.descriptions);
  }
  if (address_space_ && address_space_->lacks_files() &&
      !std::exchange(missing_files_reported_, true)) {
    batch.notices.emplace_back(notices::LibrariesNotOpened{process().pid()});
  }
  if (time >= next_naming_) read_names_and_labels(batch.descriptions, time);
  if (const cpython::Stack* stack = threads_.main_stack()) {
    record_.note_main_stack(*stack);
  }
  record_.report(batch.descriptions);
  if (record().pytorch() && interpreter() != 0 &&
      !std::exchange(program_reported_, true)) {
    batch.descriptions.pytorch_programs.emplace_back(
        record().id(),
        Program{process().pid(), image(), runtime(), interpreter()});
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
