#include "daemon/sampler/session.h"

#include "lib/os/scheduling.h"

namespace gpuprof::sampler {
namespace {

constexpr std::size_t kMaxQueuedBytes = 24 << 20;

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  return {ErrorCode::kFailed,
          std::string("the capture failed: ") + exception.what(),
          "check that the host has free memory and process slots"};
}

}  // namespace

Session::Session(Options options, Recorder::Output output,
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
    end_recording();
    throw;
  }
}

void Session::sample(std::promise<void> attached, std::promise<Nanos> window) {
  ::pthread_setname_np(::pthread_self(), "sampler");
  std::optional<Sampler> sampler;
  try {
    sampler.emplace(options_, stop_, static_cast<BatchSink&>(*this));
  } catch (...) {
    return attached.set_exception(std::current_exception());
  }
  attached.set_value();

  Nanos start = 0;
  try {
    start = sampler->await_window();
  } catch (...) {
    return window.set_exception(std::current_exception());
  }
  window.set_value(start);

  try {
    sampler->run(start);
  } catch (const std::exception& exception) {
    Batch last;
    last.notify(as_error(exception), true);
    last.end = v1::End::FAILED;
    push(std::move(last));
  }
}

void Session::record(std::future<Nanos> window) {
  ::pthread_setname_np(::pthread_self(), "recorder");
  os::run_in_background();
  try {
    Recorder recorder(options_, window.get(), output_);
    for (bool ended = false; !ended;) {
      Batch batch = pop();
      recorder.record(batch);
      ended = batch.end.has_value();
    }
    finished_(std::nullopt);
  } catch (const std::exception& exception) {
    stop();
    finished_(as_error(exception));
  }
  end_recording();
}

void Session::end_recording() {
  const std::lock_guard lock(mutex_);
  recording_over_ = true;
  popped_.notify_all();
}

bool Session::is_full() {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ > kMaxQueuedBytes;
}

void Session::push(Batch batch) {
  {
    const std::lock_guard lock(mutex_);
    queued_bytes_ += batch.bytes();
    queue_.push_back(std::move(batch));
  }
  pushed_.notify_one();
}

void Session::push_when_room(Batch batch) {
  std::unique_lock lock(mutex_);
  popped_.wait(lock, [this] {
    return queued_event_bytes_ < kMaxQueuedBytes || recording_over_;
  });
  if (recording_over_) return;
  queued_event_bytes_ += batch.bytes();
  queue_.push_back(std::move(batch));
  pushed_.notify_one();
}

Batch Session::pop() {
  std::unique_lock lock(mutex_);
  pushed_.wait(lock, [this] { return !queue_.empty(); });
  Batch batch = std::move(queue_.front());
  queue_.pop_front();
  (batch.events ? queued_event_bytes_ : queued_bytes_) -= batch.bytes();
  popped_.notify_all();
  return batch;
}

Batch sample_once(Options options) {
  struct Keeper : BatchSink {
    Batch kept;
    bool is_full() override { return false; }
    void push(Batch batch) override { kept = std::move(batch); }
    void push_when_room(Batch /*batch*/) override {}
  };
  options.single_sample = true;
  return std::async(std::launch::async,
                    [&] {
                      const StopFlag stop;
                      Keeper keeper;
                      Sampler(options, stop, keeper).run(now());
                      return std::move(keeper.kept);
                    })
      .get();
}

}  // namespace gpuprof::sampler
