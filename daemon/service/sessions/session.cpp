#include "daemon/service/sessions/session.h"

#include "daemon/agents/agent_source.h"
#include "daemon/devices/device_source.h"
#include "daemon/owners/owner_source.h"
#include "daemon/progress/exit_source.h"
#include "daemon/progress/step_source.h"
#include "daemon/sampling/loop/model_source.h"
#include "daemon/usage/usage_source.h"
#include "lib/os/scheduling.h"

namespace gpuprof::service {
namespace {

sampling::EventSources sources_for(const sampling::Options& options,
                                   sampling::BatchSink& sink) {
  sampling::EventSources sources;
  if (options.single_sample && !options.snapshot) return sources;
  // NVML first, so that it starts up while we wait for the agents.
  sources.push_back(std::make_unique<devices::DeviceSource>(options));
  // Before the agents, whose first events need the names of modules.
  if (!options.single_sample) {
    sources.push_back(std::make_unique<sampling::ModelSource>());
  }
  using Turn = owners::SnapshotOwnerSource::Turn;
  if (options.snapshot) {
    sources.push_back(
        std::make_unique<owners::SnapshotOwnerSource>(Turn::kBefore));
  } else if (options.memory) {
    sources.push_back(std::make_unique<owners::OwnerSource>());
  }
  sources.push_back(std::make_unique<agents::AgentSource>(options, sink));
  if (options.snapshot) {
    sources.push_back(
        std::make_unique<owners::SnapshotOwnerSource>(Turn::kAfter));
  }
  if (options.progress) {
    sources.push_back(std::make_unique<progress::StepSource>());
    sources.push_back(std::make_unique<progress::ExitSource>());
  }
  // Last, so that its first reading is at the start of the window.
  if (!options.single_sample) {
    sources.push_back(std::make_unique<usage::UsageSource>(options));
  }
  return sources;
}

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  return {ErrorCode::kFailed,
          std::string("the capture failed: ") + exception.what(),
          "check that the host has free memory and process slots"};
}

}  // namespace

Session::Session(sampling::Options options, recording::Recorder::Output output,
                 std::function<void(std::optional<Error>)> finished)
    : options_(std::move(options)),
      output_(std::move(output)),
      finished_(std::move(finished)) {
  std::promise<void> attached;
  std::promise<Nanos> window;
  std::future<void> attachment = attached.get_future();
  std::future<Nanos> start = window.get_future();
  sampling_ = std::jthread(&Session::sample, this, std::move(attached),
                           std::move(window));
  try {
    attachment.get();
    recording_ = std::jthread(&Session::record, this, std::move(start));
  } catch (...) {
    stop();
    queue_.close();
    throw;
  }
}

void Session::sample(std::promise<void> attached, std::promise<Nanos> window) {
  ::pthread_setname_np(::pthread_self(), "sampler");
  std::optional<sampling::Sampler> sampler;
  try {
    sampler.emplace(options_, stop_, queue_);
  } catch (...) {
    return attached.set_exception(std::current_exception());
  }
  sampler_ = sampler->kind();
  attached.set_value();

  Nanos start = 0;
  try {
    start = sampler->await_window(sources_for(options_, queue_));
  } catch (...) {
    return window.set_exception(std::current_exception());
  }
  window.set_value(start);

  try {
    sampler->run(start);
  } catch (const std::exception& exception) {
    sampling::SampleBatch last;
    last.notices.emplace_back(notices::CaptureFailed{as_error(exception)});
    last.end = v1::End::FAILED;
    queue_.push(std::move(last));
  }
}

void Session::record(std::future<Nanos> window) {
  ::pthread_setname_np(::pthread_self(), "recorder");
  os::run_in_background();
  try {
    recording::Recorder recorder(options_, sampler_, window.get(), output_);
    for (bool ended = false; !ended;) {
      sampling::Batch batch = queue_.pop();
      std::visit([&](auto& kind) { recorder.record(kind); }, batch);
      const auto* samples = std::get_if<sampling::SampleBatch>(&batch);
      ended = samples != nullptr && samples->end;
    }
    finished_(std::nullopt);
  } catch (const std::exception& exception) {
    stop();
    finished_(as_error(exception));
  }
  queue_.close();
}

sampling::SampleBatch sample_once(sampling::Options options) {
  options.single_sample = true;
  BatchQueue queue;
  std::async(std::launch::async, [&] {
    const sampling::StopFlag stop;
    sampling::Sampler(options, stop, queue).run(now());
  }).get();
  return std::get<sampling::SampleBatch>(queue.pop());
}

}  // namespace gpuprof::service
