#include "daemon/sampling/shared_process.h"

#include <map>
#include <numeric>

namespace gpuprof::sampling {

struct SharedProcess::State {
  Turn::Queue stops;
  Turn::Queue injections;
  std::mutex mutex;
  std::multiset<double> budgets;
  // The sum of the budgets over the largest.
  std::atomic<double> cost_factor = 1;

  void divide_budget() {
    cost_factor =
        budgets.empty()
            ? 1
            : std::reduce(budgets.begin(), budgets.end()) / *budgets.rbegin();
  }
};

SharedProcess::Turn::Turn(Queue& queue) : queue_(queue) {
  const std::uint32_t ticket = queue.asked++;
  for (std::uint32_t served = 0; (served = queue.served) != ticket;) {
    queue.served.wait(served);
  }
}

SharedProcess::Turn::~Turn() {
  ++queue_.served;
  queue_.served.notify_all();
}

// If a pid is used again, two processes take turns for a moment, to no harm.
SharedProcess::SharedProcess(pid_t pid) {
  static std::mutex mutex;
  static std::map<pid_t, std::weak_ptr<State>> states;
  const std::lock_guard lock(mutex);
  std::erase_if(states,
                [](const auto& entry) { return entry.second.expired(); });
  state_ = states[pid].lock();
  if (!state_) states[pid] = state_ = std::make_shared<State>();
}

SharedProcess::~SharedProcess() { claim_pauses(0); }

SharedProcess::Turn SharedProcess::turn_to_stop() {
  return Turn(state_->stops);
}

SharedProcess::Turn SharedProcess::turn_to_inject() {
  return Turn(state_->injections);
}

void SharedProcess::claim_pauses(double budget) {
  const std::lock_guard lock(state_->mutex);
  if (budget_ > 0) state_->budgets.extract(budget_);
  budget_ = 0;
  if (budget > 0) budget_ = *state_->budgets.insert(budget);
  state_->divide_budget();
}

Nanos SharedProcess::cost_of(Nanos pause) const {
  return static_cast<Nanos>(static_cast<double>(pause) * state_->cost_factor);
}

}  // namespace gpuprof::sampling
