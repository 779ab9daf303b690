#include "agent/host/host_pool.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "agent/host/python_hooks.h"
#include "agent/host/sampler.h"
#include "agent/journal/journal.h"
#include "agent/process/fork_guard.h"

namespace gpuprof::agent::host {
namespace {

constexpr Nanos kShortestPoll = 15 * kMillisecond;

std::atomic<const MallocImports*> imports_in_use = nullptr;

}  // namespace

HostPool::HostPool(bool knows_python)
    : statm_(::open("/proc/self/statm", O_RDONLY | O_CLOEXEC)) {
  imports_.emplace().update();
  imports_in_use = &*imports_;
  if (knows_python && !install_python_hooks(imports_->sees_pythons_frees())) {
    journal::notify({NoticeCode::kPythonObjectsNotHooked});
  }
  // Last, so that no block is sampled whose free could still be missed.
  start_sampling();
  last_poll_ = now();
}

HostPool::~HostPool() {
  stop_sampling();
  {
    const ForkGuard guard;
    remove_python_hooks();
    imports_in_use = nullptr;
  }
  imports_.reset();
}

void HostPool::poll() {
  const Nanos time = now();
  if (time - last_poll_ < kShortestPoll) return;
  adjust_intervals(time - std::exchange(last_poll_, time));
  record_process_size();
  mark_graph_nodes();
  imports_->update();
}

// An object is looked at one poll after it was sampled. By then it has been
// constructed, and most are gone.
void HostPool::mark_graph_nodes() {
  const auto libraries = imports_->autograd_libraries();
  if (libraries.empty()) return;
  if (!nodes_) nodes_.emplace();
  for (const Address block :
       std::exchange(young_objects_, take_new_objects())) {
    if (sampled_blocks.holds(block) && nodes_->is_node(block, libraries)) {
      journal::add_host_memory(EventType::kGraphNode, block, 0);
    }
  }
}

// The frees of older blocks are not seen, so only this tells a leak from a long
// queue. The kernel answers from counters, without the lock of the page tables.
void HostPool::record_process_size() {
  std::array<char, 128> text{};
  if (::pread(statm_.get(), text.data(), text.size() - 1, 0) <= 0) return;
  char* rest = nullptr;
  const std::uint64_t mapped = std::strtoull(text.data(), &rest, 10);
  const std::uint64_t resident = std::strtoull(rest, nullptr, 10);
  journal::add_host_memory(EventType::kProcessSize, mapped * arch::page_size(),
                           resident * arch::page_size());
}

void HostPool::abandon(bool had_guard) {
  stop_sampling();
  const MallocImports* imports = imports_in_use.exchange(nullptr);
  if (imports == nullptr || !had_guard) return;
  remove_python_hooks();
  imports->restore_in_child();
}

}  // namespace gpuprof::agent::host
