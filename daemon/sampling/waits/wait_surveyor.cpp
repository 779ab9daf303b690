#include "daemon/sampling/waits/wait_surveyor.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <limits>
#include <map>
#include <set>
#include <vector>

#include "daemon/sampling/waits/shared_waits.h"
#include "daemon/sampling/waits/thread_waits.h"
#include "lib/base/text.h"
#include "lib/capture/roles.h"
#include "lib/os/descriptors.h"

namespace gpuprof::sampling {
namespace {

// This only saves work: a shorter sleep would be evidence as good.
constexpr Nanos kMinSleep = 250 * kMillisecond;
// Surveys take at most one part in this many of the time.
constexpr int kSurveyShare = 200;
constexpr std::size_t kMaxFamily = 256;

// Not SIGINT and SIGTERM, whose handlers end a job rather than move it on.
bool handles_waking_signals(const os::Status& status) {
  return std::ranges::any_of(
      std::array{SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGIO}, [&](int signal) {
        return (status.caught_signals >> (signal - 1) & 1) != 0;
      });
}

std::optional<arch::UntimedWait> main_wait_of(Target& target, Nanos asleep_by) {
  const auto main = target.threads().by_tid().find(target.process().pid());
  if (main == target.threads().by_tid().end()) return std::nullopt;
  return lasting_wait_of(main->second, asleep_by);
}

// One survey.
class Survey {
 public:
  Survey(const Options& options, std::span<Target* const> targets,
         const discovery::ProcessTree& tree, Nanos asleep_by);

  v1::WaitSurvey take();

 private:
  Target* target_with(pid_t pid) const;
  bool is_explained(Target& target, const arch::UntimedWait& main_wait) const;
  pid_t root_of(const Target& target) const;
  ProcessWaits& add(Target& target);
  void list_children();
  void add_family(pid_t root);
  v1::WaitSurvey::Process confirmed(ProcessWaits& waits) const;

  const Options& options_;
  const discovery::ProcessTree& tree_;
  const Nanos asleep_by_;
  std::map<pid_t, Target*> targets_;
  std::map<pid_t, ProcessWaits> processes_;
  // By parent.
  std::multimap<pid_t, std::pair<const os::Process*, os::Status>> children_;
  std::map<pid_t, pid_t> parents_;
};

Survey::Survey(const Options& options, std::span<Target* const> targets,
               const discovery::ProcessTree& tree, Nanos asleep_by)
    : options_(options), tree_(tree), asleep_by_(asleep_by) {
  for (Target* target : targets) {
    if (!target->has_ended()) targets_[target->process().pid()] = target;
  }
}

Target* Survey::target_with(pid_t pid) const {
  const auto found = targets_.find(pid);
  return found == targets_.end() ? nullptr : found->second;
}

// Whether this is how working jobs wait, so that a hang would show elsewhere: a
// worker waits for its parent's next task, or a launcher for a busy child.
bool Survey::is_explained(Target& target,
                          const arch::UntimedWait& main_wait) const {
  using Kind = arch::UntimedWait::Kind;
  if (main_wait.kind == Kind::kChild) {
    Target* child = target_with(main_wait.number);
    return is_fork_server(target) ||
           (child != nullptr && !main_wait_of(*child, asleep_by_));
  }
  return main_wait.kind != Kind::kFutex && main_wait.kind != Kind::kWrite &&
         target_with(target.record().parent_pid()) != nullptr &&
         target.record().role() != capture::kDataLoaderWorker;
}

ProcessWaits& Survey::add(Target& target) {
  const pid_t pid = target.process().pid();
  if (!processes_.contains(pid)) {
    processes_.emplace(pid, waits_of(target, asleep_by_));
  }
  return processes_.at(pid);
}

void Survey::list_children() {
  for (const os::Process* process : tree_.whole_families()) {
    auto status = process->status();
    if (!status || status->process_ended()) continue;
    parents_[process->pid()] = status->parent;
    children_.emplace(status->parent, std::pair(process, std::move(*status)));
  }
}

// Its topmost ancestor that is sampled.
pid_t Survey::root_of(const Target& target) const {
  pid_t root = target.process().pid();
  pid_t pid = root;
  // Bounded, since a reused pid could make a loop.
  for (std::size_t i = 0; i < kMaxFamily && parents_.contains(pid); ++i) {
    pid = parents_.at(pid);
    if (targets_.contains(pid)) root = pid;
  }
  return root;
}

void Survey::add_family(pid_t root) {
  std::vector<std::pair<const os::Process*, os::Status>> members = {
      {&targets_.at(root)->process(), {}}};
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (members.size() > kMaxFamily) return;
    for (auto [child, end] = children_.equal_range(members[i].first->pid());
         child != end; ++child) {
      members.push_back(child->second);
    }
  }
  std::vector<ProcessWaits*> family;
  family.reserve(members.size());
  for (const auto& [process, status] : members) {
    if (Target* target = target_with(process->pid())) {
      family.push_back(&add(*target));
    } else {
      // Throws if it is not the caller's to see, and so ends the survey here.
      options_.targets.check_access(*process, status);
      family.push_back(
          &processes_.try_emplace(process->pid(), waits_of(*process))
               .first->second);
    }
    family.back()->status = status;
  }
  resolve_shared_waits(family);
}

// Every thread was seen asleep before any is checked here. So those that are
// still undisturbed were all asleep at one instant, as the record says.
v1::WaitSurvey::Process Survey::confirmed(ProcessWaits& waits) const {
  v1::WaitSurvey::Process record;
  const Nanos time = now();
  for (ThreadWait& thread : waits.threads) {
    SurveyedThread& entry = *record.add_threads() = std::move(thread.record);
    const bool is_idle_helper = entry.background() && !entry.native();
    if (entry.awaited() == SurveyedThread::NOTHING && !is_idle_helper) continue;
    if (thread.probe->is_undisturbed()) {
      entry.set_asleep_ns(time - thread.probe->asleep_since());
      continue;
    }
    entry.set_awaited(SurveyedThread::NOTHING);
    // One that has a timeout wakes for its chores. Any other was given work.
    if (is_idle_helper && thread.wait) entry.set_background(false);
  }
  const auto status = waits.process->status();
  if (!status) return {};
  // After an exec, it may be a program that the caller has no right to see.
  if (waits.target == nullptr) {
    options_.targets.check_access(*waits.process, *status);
  } else if (!waits.target->image().is_current()) {
    return {};
  }
  // A thread that has yet to be found could hold or do anything.
  if (status->threads > record.threads_size()) return {};
  record.set_pid(waits.process->pid());
  record.set_parent_pid(status->parent);
  record.set_name(valid_utf8(status->name));
  record.set_forked(waits.forked);
  record.set_handles_signals(handles_waking_signals(*status));
  return record;
}

v1::WaitSurvey Survey::take() {
  std::vector<const Target*> waiting;
  for (const auto& [pid, target] : targets_) {
    const auto main_wait = main_wait_of(*target, asleep_by_);
    if (main_wait && !is_explained(*target, *main_wait)) {
      waiting.push_back(target);
      add(*target);
    } else if (has_thread_that_may_be_hung(*target, asleep_by_)) {
      add(*target);
    }
  }

  std::erase_if(waiting, [this](const Target* target) {
    return std::ranges::all_of(processes_.at(target->process().pid()).threads,
                               [](const ThreadWait& thread) {
                                 return thread.shared ==
                                        SurveyedThread::NOTHING;
                               });
  });
  if (!waiting.empty()) list_children();
  std::set<pid_t> roots;
  for (const Target* target : waiting) {
    if (!parents_.empty()) roots.insert(root_of(*target));
  }
  // A process that is missing from a survey counts as one that can go on, so a
  // failure here costs only a finding.
  for (const pid_t root : roots) {
    try {
      add_family(root);
    } catch (const Error&) {
    }
  }
  v1::WaitSurvey survey;
  for (auto& [pid, waits] : processes_) {
    try {
      if (auto record = confirmed(waits); record.pid() != 0) {
        *survey.add_processes() = std::move(record);
      }
    } catch (const Error&) {
    }
  }
  return survey;
}

}  // namespace

std::optional<v1::WaitSurvey> WaitSurveyor::survey(
    std::span<Target* const> targets, const discovery::ProcessTree& tree) {
  const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
  const Nanos asleep_by = options_.single_sample
                              ? std::numeric_limits<Nanos>::max()
                              : now() - kMinSleep;
  v1::WaitSurvey taken;
  try {
    taken = Survey(options_, targets, tree, asleep_by).take();
  } catch (const os::OutOfDescriptors&) {
    // The samples need none, and go on.
  }
  const Nanos cost = now(CLOCK_THREAD_CPUTIME_ID) - began;
  next_ = now() + std::max(kPeriod, kSurveyShare * cost);
  if (taken.processes().empty()) return std::nullopt;
  return taken;
}

}  // namespace gpuprof::sampling
