#include "cli/fleet/capture_collector.h"

#include <fmt/core.h>

#include <set>
#include <thread>

#include "lib/capture/chunk_builder.h"
#include "lib/capture/format.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

using Daemon = Daemons::Daemon;

// Time for the request to reach every host, and for each to attach.
constexpr Nanos kStartDelay = 700 * kMillisecond;
constexpr Nanos kStartDelayPerHost = 10 * kMillisecond;
constexpr Nanos kStartDelayForInjection = 2 * kSecond;
// A host's first chunk waits for its symbols to be read.
constexpr int kSilentTimeoutsAllowed = 3;
constexpr Nanos kWatchPeriod = 100 * kMillisecond;
constexpr Nanos kRetryPeriod = 250 * kMillisecond;

}  // namespace

CaptureCollector::CaptureCollector(Daemons& daemons, Hooks hooks)
    : daemons_(daemons), hooks_(std::move(hooks)) {
  for (const Daemon& daemon : daemons.all()) streams_[&daemon];
}

void CaptureCollector::capture(const v1::CaptureRequest& request,
                               std::optional<Nanos> start) {
  if (start || daemons_.is_fleet()) daemons_.refine_clocks();
  if (!start && daemons_.is_fleet()) {
    start = now(CLOCK_REALTIME) + kStartDelay +
            kStartDelayPerHost * std::ssize(streams_) +
            (request.inject() ? kStartDelayForInjection : 0);
  }
  selects_targets_ = request.targets().pids().empty();
  const Nanos wait =
      request.delay_ns() +
      (start ? std::max<Nanos>(0, *start - now(CLOCK_REALTIME)) : 0);
  run(wait, [&](Daemon& daemon, const Client::OnEvent& on_event) {
    v1::CaptureRequest own = request;
    if (start) {
      own.set_start_ns(std::max<Nanos>(1, *start - daemon.clock.offset_ns()));
    }
    if (daemons_.is_fleet()) *own.mutable_clock_offset() = daemon.clock;
    try {
      daemon.client->capture(own, on_event);
    } catch (const Error& error) {
      if (request.detach()) throw;
      resume(daemon, on_event, error);
    }
  });
  if (request.detach()) return;
  std::vector<v1::Notice> notices = daemons_.failures();
  if (const auto warning = daemons_.clock_warning()) {
    notices.push_back(*warning);
  }
  write_notices(std::move(notices));
}

// The daemon goes on without us, and keeps what it records.
void CaptureCollector::resume(Daemon& daemon, const Client::OnEvent& on_event,
                              const Error& loss) {
  const std::string id = id_of(daemon);
  if (loss.code() != ErrorCode::kUnavailable || id.empty()) throw loss;
  const Stream& stream = streams_.at(&daemon);
  const auto may_retry = [&] {
    const std::lock_guard lock(mutex_);
    return daemons_.is_fleet() && !stream.timed_out && !stopping_;
  };
  for (Nanos deadline = now() + daemons_.options().timeout;
       now() < deadline && may_retry();) {
    sleep_for(kRetryPeriod);
    const std::uint64_t before = stream.received;
    try {
      return daemon.client->fetch(id, stream.received, on_event);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable) throw;
    }
    if (stream.received > before) deadline = now() + daemons_.options().timeout;
  }
  throw Error(loss.code(), loss.cause(),
              fmt::format("{}; `gpuprof captures fetch {}` may get the rest",
                          loss.fix(), id));
}

void CaptureCollector::dump(const v1::DumpRequest& request) {
  selects_targets_ = request.targets().pids().empty();
  run(0, [&](Daemon& daemon, const Client::OnEvent& on_event) {
    v1::DumpRequest own = request;
    if (daemons_.is_fleet()) *own.mutable_clock_offset() = daemon.clock;
    daemon.client->dump(own, on_event);
  });
  write_notices(daemons_.failures());
}

void CaptureCollector::recall(const v1::RecallRequest& request, Nanos asked) {
  if (daemons_.is_fleet()) daemons_.refine_clocks();
  selects_targets_ = request.targets().pids().empty();
  run(0, [&](Daemon& daemon, const Client::OnEvent& on_event) {
    v1::RecallRequest own = request;
    const Nanos delay = now() - asked;
    own.set_since_ago_ns(request.since_ago_ns() + delay);
    own.set_until_ago_ns(request.until_ago_ns() + delay);
    if (daemons_.is_fleet()) *own.mutable_clock_offset() = daemon.clock;
    daemon.client->recall(own, on_event);
  });
  write_notices(daemons_.failures());
}

std::vector<std::string> CaptureCollector::fetch(
    const std::vector<std::string>& ids) {
  std::set<std::string> missing(ids.begin(), ids.end());
  const std::set<std::string> wanted = missing;
  // No timeout: a capture whose window has not opened yet sends nothing.
  run(std::numeric_limits<Nanos>::max() / 2,
      [&](Daemon& daemon, const Client::OnEvent& on_event) {
        for (const std::string& id : wanted) {
          try {
            daemon.client->fetch(id, 0, on_event);
          } catch (const Error& error) {
            if (error.code() != ErrorCode::kNotFound) throw;
            continue;
          }
          const std::lock_guard lock(mutex_);
          missing.erase(id);
          streams_.at(&daemon).splitter = {};
        }
      });
  if (missing.size() < wanted.size()) write_notices(daemons_.failures());
  return {missing.begin(), missing.end()};
}

void CaptureCollector::run(
    Nanos wait,
    const std::function<void(Daemon&, const Client::OnEvent&)>& call) {
  const Nanos opens = now() + wait;
  os::Event over;
  std::jthread watch;
  if (daemons_.is_fleet()) {
    watch = std::jthread([&] {
      while (!over.wait(kWatchPeriod)) cancel_silent();
    });
  }
  const auto set_open = [&](Stream& stream, bool is_open) {
    const std::lock_guard lock(mutex_);
    stream.is_open = is_open;
    stream.silent_since = opens;
    return !stream.timed_out;
  };
  daemons_.for_each([&](Daemon& daemon) {
    Stream& stream = streams_.at(&daemon);
    set_open(stream, true);
    try {
      call(daemon, [&](const v1::CaptureEvent& event) {
        receive(daemon, event, opens);
      });
      set_open(stream, false);
    } catch (const Error& error) {
      daemon.has_no_target =
          selects_targets_ && error.code() == ErrorCode::kNotFound;
      if (set_open(stream, false)) throw;
      throw Error(
          ErrorCode::kUnavailable,
          fmt::format(
              "it was silent for {:g} s, so its data {}",
              to_seconds(kSilentTimeoutsAllowed * daemons_.options().timeout),
              stream.splitter.has_seen_header() ? "ends early" : "is missing"),
          "pass a longer --timeout; `gpuprof captures list` shows what "
          "it has kept");
    }
  });
  over.set();
  if (write_failure_) std::rethrow_exception(write_failure_);
}

void CaptureCollector::cancel_silent() {
  // While a write blocks we read nothing, so silence is not the hosts' fault.
  const std::unique_lock output(output_mutex_, std::try_to_lock);
  if (!output) return;
  const std::lock_guard lock(mutex_);
  const Nanos time = now();
  // Nor is it if this process was suspended.
  const bool was_suspended =
      time - std::exchange(last_watch_, time) > 10 * kWatchPeriod;
  for (auto& [daemon, stream] : streams_) {
    if (was_suspended) {
      stream.silent_since = std::max(stream.silent_since, time);
    }
    if (!stream.is_open ||
        time - stream.silent_since <
            kSilentTimeoutsAllowed * daemons_.options().timeout) {
      continue;
    }
    stream.timed_out = true;
    daemon->client->cancel_streams();
  }
}

void CaptureCollector::receive(Daemon& daemon, const v1::CaptureEvent& event,
                               Nanos opens) {
  Stream& stream = streams_.at(&daemon);
  if (event.has_capture_id()) {
    std::unique_lock lock(mutex_);
    stream.id = event.capture_id();
    const bool is_first = !std::exchange(started_, true);
    lock.unlock();
    if (stopping_) daemon.client->stop_capture(event.capture_id());
    if (is_first && hooks_.on_start) {
      hooks_.on_start(std::max<Nanos>(0, opens - now()));
    }
    return;
  }
  const std::lock_guard output(output_mutex_);
  stream.received += event.data().size();
  if (daemons_.is_fleet()) {
    stream.splitter.append(event.data());
    write_whole_chunks(stream);
  } else {
    write(event.data());
  }
  const std::lock_guard lock(mutex_);
  stream.silent_since = std::max(stream.silent_since, now());
}

// Chunks of different hosts may alternate, but not their bytes.
void CaptureCollector::write_whole_chunks(Stream& stream) {
  while (const auto chunk = stream.splitter.next()) {
    if (!std::exchange(wrote_header_, true)) write(capture::file_header());
    write(*chunk);
  }
}

void CaptureCollector::write(std::string_view bytes) {
  if (write_failure_) std::rethrow_exception(write_failure_);
  try {
    hooks_.on_data(bytes);
  } catch (const Error&) {
    write_failure_ = std::current_exception();
    // Stop the daemons, which would otherwise record to the window's end.
    stop();
    throw;
  }
}

void CaptureCollector::write_notices(std::vector<v1::Notice> notices) {
  if (notices.empty()) return;
  if (!wrote_header_) throw as_one_error(notices);
  capture::ChunkBuilder builder({}, now());
  for (v1::Notice& notice : notices) {
    *builder.chunk().add_notices() = std::move(notice);
  }
  builder.chunk().mutable_end()->set_reason(v1::End::WINDOW_OVER);
  write(builder.finish(builder.chunk().begin_ns()));
}

void CaptureCollector::stop() {
  if (stopping_.exchange(true)) return;
  std::vector<std::jthread> calls;
  const std::lock_guard lock(mutex_);
  for (auto& [daemon, stream] : streams_) {
    stream.silent_since = std::min(stream.silent_since, now());
    if (!stream.is_open || stream.id.empty()) continue;
    calls.emplace_back([client = daemon->client.get(), id = stream.id] {
      client->stop_capture(id);
    });
  }
}

std::string CaptureCollector::id_of(const Daemon& daemon) {
  const std::lock_guard lock(mutex_);
  return streams_.at(&daemon).id;
}

}  // namespace gpuprof::cli
