#include "daemon/gpu/agent_feed.h"

#include <fmt/core.h>

#include <map>

namespace gpuprof::gpu {
namespace {

// The token is a secret of the process, so a pid that is used again finds no
// window of its last owner.
using AgentId = std::pair<pid_t, decltype(control::AgentDoor::token)>;

std::mutex hubs_mutex;
std::map<AgentId, std::weak_ptr<AgentHub>> hubs;

AgentId id_of(const sampler::Target& target) {
  return {target.process().pid(), target.agent().door()->token};
}

std::shared_ptr<AgentHub> find_hub(const sampler::Target& target) {
  const auto found = hubs.find(id_of(target));
  return found == hubs.end() ? nullptr : found->second.lock();
}

}  // namespace

bool AgentFeed::can_join(const sampler::Target& target) {
  const std::lock_guard lock(hubs_mutex);
  const auto hub = find_hub(target);
  return hub && hub->is_open();
}

AgentFeed::AgentFeed(const sampler::Target& target,
                     const sampler::Options& options, Nanos opens,
                     Nanos deadline, sampler::BatchSink& sink)
    : pid_(target.process().pid()), process_(target.record().id()) {
  {
    const std::lock_guard lock(hubs_mutex);
    std::erase_if(hubs,
                  [](const auto& entry) { return entry.second.expired(); });
    if (!options.snapshot) hub_ = find_hub(target);
    if (const auto seat =
            hub_ ? hub_->join(options, opens, deadline) : std::nullopt) {
      seat_ = *seat;
    } else {
      hub_ =
          std::make_shared<AgentHub>(target, options, opens, deadline, seat_);
      if (!options.snapshot) hubs[id_of(target)] = hub_;
    }
  }
  try {
    thread_ = std::jthread([this, &sink] { pass_on(sink); });
  } catch (...) {
    hub_->leave(seat_);
    throw;
  }
}

AgentFeed::~AgentFeed() {
  cancel();
  hub_->leave(seat_);
}

std::optional<Error> AgentFeed::shortfall(
    const sampler::Options& options) const {
  const bool memory = options.memory && !hub_->has_memory();
  const bool native = options.native_events && !hub_->has_native_frames();
  if (!memory && !native) return std::nullopt;
  return Error(
      ErrorCode::kBusy,
      fmt::format("process {}: there are no {}, because its agent is serving "
                  "a capture that began without them",
                  pid_,
                  !native   ? "allocations"
                  : !memory ? "native frames in events"
                            : "allocations or native frames in events"),
      "capture again when the other captures of it have ended");
}

void AgentFeed::pass_on(sampler::BatchSink& sink) {
  ::pthread_setname_np(::pthread_self(), "agent-feed");
  for (bool is_last = false; !is_last;) {
    auto next = hub_->next(seat_);
    is_last = !next;
    sampler::Batch batch;
    batch.events = std::make_unique<sampler::AgentEvents>(
        sampler::AgentEvents{.pid = pid_,
                             .process = process_,
                             .clock_offset = hub_->clock_offset(),
                             .is_last = is_last});
    if (next) batch.events->batch = std::move(*next);
    batch.copied_bytes = batch.events->batch.SpaceUsedLong();
    is_passing_on_ = true;
    sink.push_when_room(std::move(batch));
    is_passing_on_ = false;
  }
  ended_ = true;
}

void AgentFeed::cancel() {
  hub_->cut_off(seat_);
  if (thread_.joinable()) thread_.join();
}

}  // namespace gpuprof::gpu
