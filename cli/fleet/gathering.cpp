#include "cli/fleet/gathering.h"

#include <fmt/core.h>

#include <set>
#include <thread>

#include "lib/capture/chunk_builder.h"
#include "lib/capture/format.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

using Member = Daemons::Member;

// Time for the request to reach every host, and for each to attach.
constexpr Nanos kLead = 700 * kMillisecond;
constexpr Nanos kLeadForEachHost = 10 * kMillisecond;
constexpr Nanos kLeadForInjection = 2 * kSecond;
// A host's first chunk waits for its symbols to be read.
constexpr int kTimeoutsOfSilence = 3;
constexpr Nanos kWatchPeriod = 100 * kMillisecond;
constexpr Nanos kRetryPeriod = 250 * kMillisecond;

}  // namespace

Gathering::Gathering(Daemons& daemons, Hooks hooks)
    : daemons_(daemons), hooks_(std::move(hooks)) {
  for (const Member& member : daemons.members()) streams_[&member];
}

void Gathering::capture(const v1::CaptureRequest& request,
                        std::optional<Nanos> start) {
  if (start || daemons_.is_fleet()) daemons_.refine_clocks();
  if (!start && daemons_.is_fleet()) {
    start = now(CLOCK_REALTIME) + kLead +
            kLeadForEachHost * std::ssize(streams_) +
            (request.inject() ? kLeadForInjection : 0);
  }
  selects_ = request.targets().pids().empty();
  const Nanos wait =
      request.delay_ns() +
      (start ? std::max<Nanos>(0, *start - now(CLOCK_REALTIME)) : 0);
  run(wait, [&](Member& member, const Client::OnEvent& on_event) {
    v1::CaptureRequest own = request;
    if (start) {
      own.set_start_ns(std::max<Nanos>(1, *start - member.clock.offset_ns()));
    }
    if (daemons_.is_fleet()) *own.mutable_clock_offset() = member.clock;
    try {
      member.client->capture(own, on_event);
    } catch (const Error& error) {
      if (request.detach()) throw;
      resume(member, on_event, error);
    }
  });
  if (request.detach()) return;
  std::vector<v1::Notice> notices = daemons_.failures();
  if (const auto doubt = daemons_.doubt_about_clocks()) {
    notices.push_back(*doubt);
  }
  write_notices(std::move(notices));
}

// The daemon goes on without us, and keeps what it records.
void Gathering::resume(Member& member, const Client::OnEvent& on_event,
                       const Error& loss) {
  const std::string id = id_of(member);
  if (loss.code() != ErrorCode::kUnavailable || id.empty()) throw loss;
  const Stream& stream = streams_.at(&member);
  const auto may_retry = [&] {
    const std::lock_guard lock(mutex_);
    return daemons_.is_fleet() && !stream.timed_out && !stopping_;
  };
  for (Nanos deadline = now() + daemons_.options().timeout;
       now() < deadline && may_retry();) {
    sleep_for(kRetryPeriod);
    const std::uint64_t before = stream.received;
    try {
      return member.client->fetch(id, stream.received, on_event);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable) throw;
    }
    if (stream.received > before) deadline = now() + daemons_.options().timeout;
  }
  throw Error(loss.code(), loss.cause(),
              fmt::format("{}; `gpuprof captures fetch {}` may get the rest",
                          loss.fix(), id));
}

void Gathering::dump(const v1::DumpRequest& request) {
  selects_ = request.targets().pids().empty();
  run(0, [&](Member& member, const Client::OnEvent& on_event) {
    v1::DumpRequest own = request;
    if (daemons_.is_fleet()) *own.mutable_clock_offset() = member.clock;
    member.client->dump(own, on_event);
  });
  write_notices(daemons_.failures());
}

std::vector<std::string> Gathering::fetch(const std::vector<std::string>& ids) {
  std::set<std::string> missing(ids.begin(), ids.end());
  const std::set<std::string> wanted = missing;
  // One that waits for its window is silent by rights.
  run(std::numeric_limits<Nanos>::max() / 2,
      [&](Member& member, const Client::OnEvent& on_event) {
        for (const std::string& id : wanted) {
          try {
            member.client->fetch(id, 0, on_event);
          } catch (const Error& error) {
            if (error.code() != ErrorCode::kNotFound) throw;
            continue;
          }
          const std::lock_guard lock(mutex_);
          missing.erase(id);
          streams_.at(&member).splitter = {};
        }
      });
  if (missing.size() < wanted.size()) write_notices(daemons_.failures());
  return {missing.begin(), missing.end()};
}

void Gathering::run(
    Nanos wait,
    const std::function<void(Member&, const Client::OnEvent&)>& call) {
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
    stream.due = opens;
    return !stream.timed_out;
  };
  daemons_.for_each([&](Member& member) {
    Stream& stream = streams_.at(&member);
    set_open(stream, true);
    try {
      call(member,
           [&](const v1::CaptureEvent& event) { take(member, event, opens); });
      set_open(stream, false);
    } catch (const Error& error) {
      member.has_no_part = selects_ && error.code() == ErrorCode::kNotFound;
      if (set_open(stream, false)) throw;
      throw Error(
          ErrorCode::kUnavailable,
          fmt::format(
              "it was silent for {:g} s, so its data {}",
              to_seconds(kTimeoutsOfSilence * daemons_.options().timeout),
              stream.splitter.has_seen_header() ? "ends early" : "is missing"),
          "pass a longer --timeout; `gpuprof captures list` shows what "
          "it has kept");
    }
  });
  over.set();
  if (own_failure_) std::rethrow_exception(own_failure_);
}

void Gathering::cancel_silent() {
  // While we are held up in writing, it is we who do not read.
  const std::unique_lock output(output_mutex_, std::try_to_lock);
  if (!output) return;
  const std::lock_guard lock(mutex_);
  const Nanos time = now();
  // Nor are the hosts to blame if we were suspended.
  const bool was_away =
      time - std::exchange(last_watch_, time) > 10 * kWatchPeriod;
  for (auto& [member, stream] : streams_) {
    if (was_away) stream.due = std::max(stream.due, time);
    if (!stream.is_open ||
        time - stream.due < kTimeoutsOfSilence * daemons_.options().timeout) {
      continue;
    }
    stream.timed_out = true;
    member->client->cancel_streams();
  }
}

void Gathering::take(Member& member, const v1::CaptureEvent& event,
                     Nanos opens) {
  Stream& stream = streams_.at(&member);
  if (event.has_capture_id()) {
    std::unique_lock lock(mutex_);
    stream.id = event.capture_id();
    const bool is_first = !std::exchange(started_, true);
    lock.unlock();
    if (stopping_) member.client->stop_capture(event.capture_id());
    if (is_first && hooks_.on_start) {
      hooks_.on_start(std::max<Nanos>(0, opens - now()));
    }
    return;
  }
  const std::lock_guard output(output_mutex_);
  stream.received += event.data().size();
  if (daemons_.is_fleet()) {
    stream.splitter.append(event.data());
    pass_on_chunks(stream);
  } else {
    write(event.data());
  }
  const std::lock_guard lock(mutex_);
  stream.due = std::max(stream.due, now());
}

// Chunks of different hosts may alternate, but not their bytes.
void Gathering::pass_on_chunks(Stream& stream) {
  while (const auto chunk = stream.splitter.next()) {
    if (!std::exchange(wrote_header_, true)) write(capture::file_header());
    write(*chunk);
  }
}

void Gathering::write(std::string_view bytes) {
  if (own_failure_) std::rethrow_exception(own_failure_);
  try {
    hooks_.on_data(bytes);
  } catch (const Error&) {
    own_failure_ = std::current_exception();
    // Or the daemons would go on to the window's end for nothing.
    stop();
    throw;
  }
}

void Gathering::write_notices(std::vector<v1::Notice> notices) {
  if (notices.empty()) return;
  if (!wrote_header_) throw as_one_error(notices);
  capture::ChunkBuilder builder({}, now());
  for (v1::Notice& notice : notices) {
    *builder.chunk().add_notices() = std::move(notice);
  }
  builder.chunk().mutable_end()->set_reason(v1::End::WINDOW_OVER);
  write(builder.finish(builder.chunk().begin_ns()));
}

void Gathering::stop() {
  if (stopping_.exchange(true)) return;
  std::vector<std::jthread> calls;
  const std::lock_guard lock(mutex_);
  for (auto& [member, stream] : streams_) {
    stream.due = std::min(stream.due, now());
    if (!stream.is_open || stream.id.empty()) continue;
    calls.emplace_back([client = member->client.get(), id = stream.id] {
      client->stop_capture(id);
    });
  }
}

std::string Gathering::id_of(const Member& member) {
  const std::lock_guard lock(mutex_);
  return streams_.at(&member).id;
}

}  // namespace gpuprof::cli
