#include "daemon/agents/stream/agent_feed.h"

#include <map>

namespace gpuprof::agents {
namespace {

// The token is a secret of the process, so a pid that is used again finds no
// window of its last owner.
using AgentId = std::pair<pid_t, decltype(control::AgentEndpoint::token)>;

std::mutex hubs_mutex;
std::map<AgentId, std::weak_ptr<AgentHub>> hubs;

AgentId id_of(const AgentAddress& agent) {
  return {agent.process.pid(), agent.endpoint.token};
}

std::shared_ptr<AgentHub> find_hub(const AgentAddress& agent) {
  const auto found = hubs.find(id_of(agent));
  return found == hubs.end() ? nullptr : found->second.lock();
}

}  // namespace

bool AgentFeed::can_join(const AgentAddress& agent) {
  const std::lock_guard lock(hubs_mutex);
  const auto hub = find_hub(agent);
  return hub && hub->is_open();
}

AgentFeed::AgentFeed(const AgentAddress& agent, const WindowRequest& request,
                     std::uint32_t process, sampling::BatchSink& sink)
    : pid_(agent.process.pid()), process_(process) {
  {
    const std::lock_guard lock(hubs_mutex);
    std::erase_if(hubs,
                  [](const auto& entry) { return entry.second.expired(); });
    if (!request.snapshot) hub_ = find_hub(agent);
    if (const auto subscription =
            hub_ ? hub_->subscribe(request) : std::nullopt) {
      subscription_ = *subscription;
    } else {
      hub_ = std::make_shared<AgentHub>(agent, request, subscription_);
      if (!request.snapshot) hubs[id_of(agent)] = hub_;
    }
  }
  try {
    thread_ = std::jthread([this, &sink] { pass_on(sink); });
  } catch (...) {
    hub_->unsubscribe(subscription_);
    throw;
  }
}

AgentFeed::~AgentFeed() {
  cancel();
  hub_->unsubscribe(subscription_);
}

std::optional<notices::Notice> AgentFeed::shortfall(
    const WindowRequest& request) const {
  const bool memory = request.memory && !hub_->has_memory();
  const bool native = request.native_stacks && !hub_->has_native_stacks();
  const bool shapes = request.shapes && !hub_->has_shapes();
  if (!memory && !native && !shapes) return std::nullopt;
  return notices::SharedWindowLacksEvents{pid_, memory, native, shapes};
}

void AgentFeed::pass_on(sampling::BatchSink& sink) {
  ::pthread_setname_np(::pthread_self(), "agent-feed");
  for (bool is_last = false; !is_last;) {
    auto next = hub_->next(subscription_);
    is_last = !next;
    sampling::AgentEvents events{.pid = pid_,
                                 .process = process_,
                                 .clock_offset = hub_->clock_offset(),
                                 .is_last = is_last};
    if (next) events.batch = std::move(*next);
    events.batch_bytes = events.batch.SpaceUsedLong();
    is_passing_on_ = true;
    sink.push_when_room(std::move(events));
    is_passing_on_ = false;
  }
  ended_ = true;
}

void AgentFeed::cancel() {
  hub_->cut_off(subscription_);
  if (thread_.joinable()) thread_.join();
}

}  // namespace gpuprof::agents
