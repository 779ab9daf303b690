#include "daemon/gpu/gpu_watch.h"

#include <fmt/format.h>

#include "daemon/gpu/agent_feed.h"
#include "daemon/gpu/device_monitor.h"
#include "daemon/gpu/hazards.h"
#include "daemon/gpu/injection.h"

namespace gpuprof::gpu {
namespace {

using sampler::Batch;
using sampler::Target;

// Attaching CUPTI to a busy context can take seconds.
constexpr Nanos kStartWait = 5 * kSecond;
constexpr Nanos kLongestSilence = 3 * kSecond;
constexpr Nanos kEndWait = 20 * kSecond;
// An agent that has just served a window is still switching off, and one that
// has just been woken may wait long for the kernel to grow its descriptor
// table.
constexpr Nanos kBusyWait = 2 * kSecond;
constexpr Nanos kLastPoll = 30 * kMillisecond;
constexpr Nanos kLatenessWorthTelling = 20 * kMillisecond;
constexpr std::size_t kPidsListed = 8;

class GpuWatch final : public sampler::Companion {
 public:
  GpuWatch(sampler::CaptureContext& capture, sampler::BatchSink& sink)
      : options_(capture.options), stopper_(capture.stopper), sink_(sink) {}

  void begin(std::span<Target* const> targets, Nanos opens,
             Batch& batch) override;
  void review(std::span<Target* const> targets, Batch& batch) override;
  void end(Batch& batch) override;

 private:
  struct Member {
    bool seen_with_cuda = false;
    bool seen_asleep = false;
    std::optional<bool> is_fork;  // Once it has loaded something to watch.
    bool settled =
        false;  // It has been linked, or the user has been told why not.
    bool injected = false;
    std::optional<Error> obstacle;  // Unless it goes away.
    std::unique_ptr<AgentFeed> link;
    bool is_awaited = false;  // It was linked for a set start.
  };

  void visit(Target& target, Member& member, Batch& batch);
  bool is_requested(const Target& target) const {
    return std::ranges::count(options_.pids, target.process().pid()) > 0;
  }
  void refuse_hazards(const Target& target) const;
  void take_readings(Batch& batch);
  bool is_busy(const Target& target) const;
  Nanos agent_deadline() const;
  void note_late_start(pid_t pid, Member& member, Batch& batch) const;

  const sampler::Options& options_;
  os::ThreadStopper& stopper_;
  sampler::BatchSink& sink_;
  std::map<std::uint32_t, Member> members_;
  std::map<std::uint32_t, pid_t> without_agent_;
  std::optional<DeviceMonitor> monitor_;
  Nanos opens_ = 0;
  Nanos begun_ = 0;
};

Error only_stacks(pid_t pid, const Error& hazard) {
  return {hazard.code(),
          fmt::format("process {}: there are only stacks, because {}", pid,
                      hazard.cause()),
          hazard.fix()};
}

std::optional<std::string> other_injected_tool(const os::Process& process) {
  constexpr std::string_view kVariable = "CUDA_INJECTION64_PATH=";
  for (const std::string& entry : process.environment()) {
    if (entry.starts_with(kVariable) && entry.size() > kVariable.size() &&
        entry.find("gpuprof_agent") == std::string::npos) {
      return std::string(base_name(entry));
    }
  }
  return std::nullopt;
}

// So that a suspended daemon does not leave the job traced for ever.
Nanos GpuWatch::agent_deadline() const {
  if (options_.duration == 0) return 0;
  return std::max(now(), opens_) + options_.duration + kStartWait + kEndWait;
}

bool GpuWatch::is_busy(const Target& target) const {
  const auto& door = target.agent().door();
  return door && door->busy != 0 &&
         (options_.snapshot || !AgentFeed::can_join(target));
}

// Otherwise the GPU would seem to have been idle until then.
void GpuWatch::note_late_start(pid_t pid, Member& member, Batch& batch) const {
  if (!member.is_awaited || !member.link || member.link->started_at() == 0) {
    return;
  }
  member.is_awaited = false;
  const Nanos lateness = member.link->started_at() - std::max(opens_, begun_);
  if (lateness < kLatenessWorthTelling) return;
  batch.notify({ErrorCode::kUnavailable,
                fmt::format("process {}: its events begin {:.3f} s into the "
                            "window, since its agent was not ready",
                            pid, to_seconds(lateness)),
                "ask for a later start"});
}

void GpuWatch::refuse_hazards(const Target& target) const {
  auto hazard = descriptor_hazard(target);
  if (!hazard && !options_.snapshot) hazard = deadlock_hazard(target);
  if (hazard) throw only_stacks(target.process().pid(), *hazard);
}

void GpuWatch::visit(Target& target, Member& member, Batch& batch) {
  const sampler::AgentPresence& agent = target.agent();
  const pid_t pid = target.process().pid();
  const bool has_events =
      agent.uses_cuda() || (options_.memory && agent.uses_pytorch());
  if (has_events && !member.is_fork) {
    member.is_fork = target.process().is_fork();
  }
  // A fork has its parent's libraries, whether or not it uses them. But once it
  // starts CUDA, it has the driver's threads.
  const bool runs_cuda =
      !member.settled && agent.uses_cuda() && target.has_thread_named("cuda");
  const bool needs_agent =
      has_events && (!*member.is_fork || is_requested(target) || runs_cuda);
  if (agent.uses_cuda() && !std::exchange(member.seen_with_cuda, true)) {
    if (!monitor_) monitor_.emplace(opens_);
    monitor_->add_process(pid, target.record().id());

    if (const auto tool = needs_agent ? other_injected_tool(target.process())
                                      : std::nullopt) {
      member.obstacle.emplace(
          ErrorCode::kBusy,
          fmt::format("process {}: another tool ({}) is in "
                      "CUDA_INJECTION64_PATH, so there are only stacks",
                      pid, *tool),
          "capture a job that runs without Nsight and its like, or pass "
          "--inject to try all the same");
    }
  }
  // A preloaded one stays asleep there too.
  if (needs_agent && options_.memory && agent.door() &&
      agent.door()->socket == 0 && !std::exchange(member.seen_asleep, true)) {
    if (const auto hazard = fork_hazard(target)) {
      member.obstacle = only_stacks(pid, *hazard);
    }
  }
  // One that a fork has inherited from an injection stays asleep.
  const bool has_agent =
      agent.door() && !(runs_cuda && agent.door()->socket == 0);
  if (has_agent || options_.inject) {
    without_agent_.erase(target.record().id());
  } else if (needs_agent && !member.settled) {
    without_agent_[target.record().id()] = pid;
  }
  note_late_start(pid, member, batch);
  if (member.settled || !options_.agent) return;

  try {
    if (options_.inject && !agent.is_ready() &&
        (needs_agent || is_requested(target)) &&
        !std::exchange(member.injected, true)) {
      inject(target, stopper_, options_.symbolizer);
    }
    if (agent.door() && !agent.is_ready() && agent.door()->error != 0) {
      member.obstacle.emplace(
          ErrorCode::kFailed,
          fmt::format("the agent in process {} cannot listen: {}", pid,
                      errno_text(agent.door()->error)),
          fmt::format("give the job a writable /dev/shm or /tmp, and room for "
                      "a thread and {} descriptors",
                      control::kFreeDescriptorsNeeded));
    }
    if (!agent.is_ready() ||
        !(has_events || options_.inject || options_.snapshot)) {
      return;
    }
    if (is_busy(target)) {
      member.obstacle.emplace(
          ErrorCode::kBusy,
          fmt::format("the agent in process {} is serving another capture, so "
                      "there are only stacks",
                      pid),
          "capture again when that one has ended");
      return;
    }
    refuse_hazards(target);
    sink_.push(target.introduce());
    member.link = std::make_unique<AgentFeed>(target, options_, opens_,
                                              agent_deadline(), sink_);
    member.is_awaited = opens_ != 0 && (begun_ == 0 || now() < opens_);
    if (const auto lack = member.link->shortfall(options_)) batch.notify(*lack);
  } catch (const Error& error) {
    batch.notify(error, options_.inject && is_requested(target));
  }
  member.settled = true;
  member.obstacle.reset();
}

void GpuWatch::take_readings(Batch& batch) {
  if (!monitor_) return;
  std::ranges::move(monitor_->take_readings(),
                    std::back_inserter(batch.readings));
}

void GpuWatch::review(std::span<Target* const> targets, Batch& batch) {
  take_readings(batch);
  std::map<std::uint32_t, Member> current;
  for (Target* target : targets) {
    const std::uint32_t id = target->record().id();
    Member& member = current[id] = std::exchange(members_[id], {});
    visit(*target, member, batch);
  }
  // Workers come and go without end, and most leave nothing to wait for or
  // tell.
  for (auto& [id, member] : members_) {
    if (member.link || member.obstacle) {
      current.try_emplace(id, std::move(member));
    }
  }
  members_ = std::move(current);
  for (auto& [id, member] : members_) {
    if (!member.link || !member.link->has_ended()) continue;
    if (const auto failure = member.link->failure()) batch.notify(*failure);
    member.link.reset();
  }
}

void GpuWatch::begin(std::span<Target* const> targets, Nanos opens,
                     Batch& batch) {
  opens_ = opens;
  // A set start waits for no agent.
  const auto in_at_most = [opens](Nanos wait) {
    return opens == 0 ? now() + wait
                      : std::min(now() + wait, opens - kLastPoll);
  };
  const Nanos patience = in_at_most(kBusyWait);
  const auto is_unready = [this](const Target* target) {
    const auto& door = target->agent().door();
    return door &&
           (door->socket == control::AgentDoor::kStarting || is_busy(*target));
  };
  for (;; sleep_for(10 * kMillisecond)) {
    for (Target* target : targets) {
      target->refresh_agent(target->process().status().value_or(os::Status{}));
    }
    if (!options_.agent || std::ranges::none_of(targets, is_unready) ||
        now() > patience) {
      break;
    }
  }
  review(targets, batch);

  const Nanos deadline = in_at_most(kStartWait);
  for (Target* target : targets) {
    const AgentFeed* link = members_[target->record().id()].link.get();
    while (link != nullptr && link->started_at() == 0 && !link->has_ended() &&
           now() < deadline && !target->is_stopped()) {
      sleep_for(kMillisecond);
    }
  }
  begun_ = now();
}

void GpuWatch::end(Batch& batch) {
  for (auto& [id, member] : members_) {
    if (member.link) member.link->ask_to_end();
  }
  take_readings(batch);
  if (const auto failure = monitor_ ? DeviceMonitor::failure() : std::nullopt) {
    batch.notify(*failure);
  }
  monitor_.reset();
  const Nanos began = now();
  for (auto& [id, member] : members_) {
    if (member.obstacle) {
      batch.notify(*member.obstacle);
      without_agent_.erase(id);
    }
    if (!member.link) continue;
    // We may have been the silent one, if we were suspended.
    while (!member.link->has_ended() && now() < began + kEndWait &&
           std::min(member.link->silence(), now() - began) < kLongestSilence) {
      sleep_for(kMillisecond);
    }
    member.link->cancel();
    if (const auto failure = member.link->failure()) batch.notify(*failure);
  }
  members_.clear();

  if (without_agent_.empty() || !options_.agent) return;
  std::vector<std::string> pids;
  for (const auto& [id, pid] : without_agent_) {
    if (pids.size() <= kPidsListed) {
      pids.push_back(pids.size() < kPidsListed ? std::to_string(pid) : "...");
    }
  }
  batch.notify(
      {ErrorCode::kUnavailable,
       fmt::format("there are no {}: process {} {} no agent",
                   options_.snapshot ? "snapshots"
                   : options_.memory ? "allocations or GPU events"
                                     : "GPU events",
                   fmt::join(pids, ", "), pids.size() == 1 ? "has" : "have"),
       "to get them, add --inject; or start the job with `gpuprof "
       "run`, or with "
       "LD_PRELOAD=$(gpuprof agent-path)"});
}

}  // namespace

std::unique_ptr<sampler::Companion> make_gpu_watch(
    sampler::CaptureContext& capture, sampler::BatchSink& sink) {
  return std::make_unique<GpuWatch>(capture, sink);
}

}  // namespace gpuprof::gpu
