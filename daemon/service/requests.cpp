#include "daemon/service/requests.h"

#include <fmt/core.h>

#include <set>

#include "lib/base/error.h"
#include "lib/control/limits.h"

namespace gpuprof::service {
namespace {

constexpr int kMaxPids = 4096;
constexpr int kMaxJobIds = 256;
constexpr std::size_t kLongestJobId = 256;
constexpr double kDefaultCpuShare = 0.5;

void require(bool condition, const std::string& rule) {
  if (!condition) throw Error(ErrorCode::kUsage, "invalid request: " + rule);
}

sampling::Options options_for(const Caller& caller,
                              const v1::Targets& targets) {
  require(targets.pids().empty() ? targets.all() || !targets.job_ids().empty()
                                 : !targets.all(),
          "give either pids or all, or else job ids");
  require(targets.job_ids_size() <= kMaxJobIds,
          fmt::format("at most {} job ids", kMaxJobIds));
  for (const std::string& id : targets.job_ids()) {
    require(!id.empty() && id.size() <= kLongestJobId,
            fmt::format("a job id has 1 to {} bytes", kLongestJobId));
  }
  require(targets.pids_size() <= kMaxPids,
          fmt::format("at most {} pids", kMaxPids));
  const std::set<pid_t> pids(targets.pids().begin(), targets.pids().end());
  sampling::Options options = service::options_for(caller);
  options.targets.pids.assign(pids.begin(), pids.end());
  options.targets.all = pids.empty();
  options.targets.job_ids.assign(targets.job_ids().begin(),
                                 targets.job_ids().end());
  options.targets.limit = targets.limit();
  options.targets.subprocesses = !targets.no_subprocesses();
  options.targets.starting = targets.starting();
  return options;
}

}  // namespace

sampling::Options options_for(const Caller& caller) {
  if (!caller.shares_pid_namespace) {
    throw Error(ErrorCode::kUnsupported,
                "gpuprofd runs in another pid namespace, where pids mean other "
                "processes",
                "pass --no-daemon, or run gpuprof where the daemon runs");
  }
  os::Process::self();  // Throws if /proc is not ours.
  sampling::Options options;
  options.targets.check_access = [caller](const os::Process& process,
                                          const os::Status& status) {
    check_access(caller, process, status);
  };
  return options;
}

sampling::Options options_for(const Caller& caller,
                              const v1::CaptureRequest& request) {
  sampling::Options options = options_for(caller, request.targets());
  options.duration = request.duration_ns();
  options.start = request.start_ns();
  options.delay = request.delay_ns();
  options.source = !request.no_source();
  options.native = !request.no_native();
  if (request.has_clock_offset()) options.clock_offset = request.clock_offset();
  options.agent = !request.no_agent();
  options.inject = request.inject();
  if (options.inject) check_may_inject(caller);
  options.native_events = request.native_events();
  options.memory = request.memory();
  options.shapes = request.shapes();
  require(options.agent || !(options.inject || options.native_events ||
                             options.memory || options.shapes),
          "inject, native_events, memory and shapes need the agent");
  require(options.native || !options.native_events,
          "native_events needs native frames");
  if (request.rate_hz() != 0) options.rate_hz = request.rate_hz();
  if (request.max_pause_percent() != 0) {
    options.max_pause = request.max_pause_percent() / 100;
  }
  // Whoever asks for more than the default rate has chosen to pay for it.
  if (request.max_cpu_percent() != 0) {
    options.max_cpu = request.max_cpu_percent() / 100;
  } else if (options.rate_hz <= sampling::Options().rate_hz) {
    options.max_cpu = kDefaultCpuShare;
  }
  options.sampler = request.sampler();
  require(v1::Sampler_IsValid(request.sampler()), "sampler is unknown");
  require(request.max_cpu_percent() == 0 ||
              control::kCpuPercents.holds(request.max_cpu_percent()),
          "max_cpu_percent is out of range");
  require(control::kDurations.holds(to_seconds(options.duration)) &&
              control::kDurations.holds(to_seconds(options.delay)),
          "duration_ns or delay_ns is out of range");
  require(options.start >= 0 &&
              to_seconds(options.start - now()) <= control::kDurations.most,
          "start_ns is out of range; it is on the monotonic clock that "
          "ReadClock gives");
  require(control::kRates.holds(options.rate_hz), "rate_hz is out of range");
  require(request.max_pause_percent() == 0 ||
              control::kPausePercents.holds(request.max_pause_percent()),
          "max_pause_percent is out of range");
  return options;
}

sampling::Options options_for(const Caller& caller,
                              const v1::DumpRequest& request) {
  sampling::Options options = options_for(caller, request.targets());
  options.single_sample = true;
  options.source = !request.no_source();
  options.snapshot = request.snapshot();
  options.async_tasks = !options.snapshot;
  options.locals = request.locals() && !options.snapshot;
  options.inject = request.inject() && options.snapshot;
  if (options.inject) check_may_inject(caller);
  options.native = !request.no_native();
  if (request.has_clock_offset()) options.clock_offset = request.clock_offset();
  return options;
}

sampling::Options options_for(const Caller& caller,
                              const v1::RecallRequest& request) {
  require(request.until_ago_ns() >= 0 &&
              request.since_ago_ns() > request.until_ago_ns() &&
              control::kDurations.holds(to_seconds(request.since_ago_ns())),
          "since_ago_ns or until_ago_ns is out of range");
  return options_for(caller, request.targets());
}

}  // namespace gpuprof::service
