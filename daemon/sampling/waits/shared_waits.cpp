#include "daemon/sampling/waits/shared_waits.h"

#include <poll.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "lib/os/proc/pipes.h"

namespace gpuprof::sampling {
namespace {

constexpr std::int32_t kMaxPolledDescriptors = 1024;

// Empty if anything but a pipe could end the wait.
std::vector<os::PipeId> pipes_awaited(const ProcessWaits& process,
                                      const arch::UntimedWait& wait) {
  using Kind = arch::UntimedWait::Kind;
  std::vector<pollfd> descriptors;
  if (wait.kind == Kind::kRead || wait.kind == Kind::kWrite) {
    descriptors.push_back({wait.number, POLLIN, 0});
  } else if (wait.kind == Kind::kPoll && process.target != nullptr &&
             wait.number > 0 && wait.number <= kMaxPolledDescriptors) {
    descriptors.resize(wait.number);
    if (!process.target->image().memory().read(
            wait.address, std::as_writable_bytes(std::span(descriptors)))) {
      return {};
    }
  }
  std::vector<os::PipeId> pipes;
  pipes.reserve(descriptors.size());
  for (const pollfd& descriptor : descriptors) {
    const auto pipe = os::pipe_at(*process.process, descriptor.fd);
    // A wait for standard input is one for the user, whatever stands between.
    if (!pipe || descriptor.fd == STDIN_FILENO ||
        (descriptor.events & POLLOUT) != 0) {
      return {};
    }
    pipes.push_back(*pipe);
  }
  return pipes;
}

class Family {
 public:
  explicit Family(std::span<ProcessWaits* const> members);

  // Empty if a process outside the family could end the wait.
  std::set<pid_t> wakers(const ProcessWaits& process,
                         const ThreadWait& thread) const;

 private:
  struct Holders {
    std::set<pid_t> readers;
    std::set<pid_t> writers;
  };

  std::set<pid_t> children(const ProcessWaits& parent, pid_t wanted) const;
  std::set<pid_t> other_ends(const ThreadWait& thread) const;

  std::span<ProcessWaits* const> members_;
  std::map<const ThreadWait*, std::vector<os::PipeId>> awaited_;
  std::map<os::PipeId, Holders> holders_;
};

Family::Family(std::span<ProcessWaits* const> members) : members_(members) {
  std::set<os::PipeId> wanted;
  for (const ProcessWaits* member : members_) {
    for (const ThreadWait& thread : member->threads) {
      if (thread.shared == SurveyedThread::NOTHING) continue;
      const auto& pipes = awaited_[&thread] =
          pipes_awaited(*member, *thread.wait);
      wanted.insert(pipes.begin(), pipes.end());
    }
  }
  if (wanted.empty()) return;
  for (const ProcessWaits* member : members_) {
    const auto ends = os::pipe_ends(*member->process, wanted);
    if (!ends) {
      holders_.clear();  // It may hold any of them.
      return;
    }
    for (const os::PipeEnd& end : *ends) {
      if (end.reads) holders_[end.pipe].readers.insert(member->process->pid());
      if (end.writes) holders_[end.pipe].writers.insert(member->process->pid());
    }
  }
}

std::set<pid_t> Family::children(const ProcessWaits& parent,
                                 pid_t wanted) const {
  std::set<pid_t> pids;
  for (const ProcessWaits* member : members_) {
    if (member->status.parent == parent.process->pid() &&
        (wanted <= 0 || member->status.namespace_pid == wanted)) {
      pids.insert(member->process->pid());
    }
  }
  return pids;
}

std::set<pid_t> Family::other_ends(const ThreadWait& thread) const {
  const bool writes = thread.wait->kind == arch::UntimedWait::Kind::kWrite;
  std::set<pid_t> pids;
  for (const os::PipeId pipe : awaited_.at(&thread)) {
    const auto found = holders_.find(pipe);
    if (found == holders_.end()) return {};
    const std::set<pid_t>& holders =
        writes ? found->second.readers : found->second.writers;
    if (holders.empty()) return {};
    pids.insert(holders.begin(), holders.end());
  }
  return pids;
}

std::set<pid_t> Family::wakers(const ProcessWaits& process,
                               const ThreadWait& thread) const {
  using Kind = arch::UntimedWait::Kind;
  const arch::UntimedWait& wait = *thread.wait;
  if (wait.kind == Kind::kChild) return children(process, wait.number);
  // Where only a worker was captured, its parent and siblings share what it was
  // given. But not the pipes that it made for a command's output.
  const bool is_output =
      wait.kind == Kind::kWrite && !process.shares_with_parent &&
      (wait.number == STDOUT_FILENO || wait.number == STDERR_FILENO);
  if (members_.front()->shares_with_parent && !is_output) return {};
  if (wait.kind != Kind::kSharedFutex) return other_ends(thread);
  std::set<pid_t> pids;
  for (const ProcessWaits* member : members_) {
    pids.insert(member->process->pid());
  }
  return pids;
}

}  // namespace

void resolve_shared_waits(std::span<ProcessWaits* const> family) {
  const Family resolver(family);
  for (ProcessWaits* member : family) {
    for (ThreadWait& thread : member->threads) {
      if (thread.shared == SurveyedThread::NOTHING) continue;
      const std::set<pid_t> wakers = resolver.wakers(*member, thread);
      if (wakers.empty()) continue;
      thread.record.set_awaited(thread.shared);
      thread.record.set_scope(SurveyedThread::PROCESSES);
      thread.record.mutable_wakers()->Assign(wakers.begin(), wakers.end());
    }
  }
}

}  // namespace gpuprof::sampling
