#include "daemon/discovery/process_tree.h"

#include <fmt/core.h>

#include <thread>

#include "lib/os/descriptors.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::discovery {
namespace {

// A child is a copy of its parent until it execs, which it mostly does at once.
constexpr Nanos kFirstAttempt = 10 * kMillisecond;
constexpr Nanos kDormantRetry = 50 * kMillisecond;
constexpr Nanos kStartupWait = 2 * kSecond;
constexpr Nanos kLongestBackoff = 60 * kSecond;
// A client cannot stop a capture before start() has returned, so that is short.
constexpr Nanos kLongestJobWait = 5 * kSecond;

}  // namespace

ProcessTree::ProcessTree(const Query& query, Observer& observer)
    : query_(query), observer_(observer), selection_(query) {}

void ProcessTree::add_root(pid_t pid) {
  auto process = os::Process::open(pid);
  const auto status = process ? process->status() : std::nullopt;
  if (!status) throw os::no_such_process(pid);
  if (status->tgid != pid) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("{} is a thread of process {}", pid, status->tgid),
                fmt::format("pass --pid {}", status->tgid));
  }
  if (!os::may_keep(process->directory(), os::DescriptorUse::kTarget)) {
    throw os::OutOfDescriptors();
  }
  query_.check_access(*process, *status);
  selection_.add(*process, *status);
  nodes_.try_emplace(pid, Node{.process = std::move(*process), .root = pid});
}

void ProcessTree::start(Nanos until_window, notices::Notices& notices) {
  std::vector<notices::ProcessUnreadable> failures;
  std::vector<pid_t> roots;
  for (const pid_t pid : query_.pids) {
    try {
      add_root(pid);
      roots.push_back(pid);
    } catch (const Error& error) {
      failures.push_back({pid, error, true});
    }
  }

  await_python(roots, until_window);
  // Where pids have wrapped around, a worker was admitted before its parent.
  for (auto& [pid, node] : nodes_) {
    if (selection_.serves_one_left_out(pid)) detach(node);
  }
  for (const pid_t root : roots) {
    const auto failure = failure_of(root);
    if (!failure || ((query_.starting || !query_.job_ids.empty()) &&
                     failure->code() == ErrorCode::kNotPython)) {
      continue;
    }
    failures.push_back({root, *failure, true});
    std::erase_if(nodes_, [root](const auto& entry) {
      return entry.second.root == root;
    });
  }
  if (!query_.all && failures.size() == query_.pids.size()) {
    const Error& first = failures.front().error;
    std::string causes;
    for (const auto& failure : failures) {
      causes += (causes.empty() ? "" : "; ") + failure.error.cause();
    }
    throw Error(first.code(), causes, first.fix());
  }
  if (!query_.starting && until_window <= kLongestJobWait) {
    if (const auto failure = why_no_job_matches()) throw Error(*failure);
  }
  notices.insert(notices.end(), failures.begin(), failures.end());
  // Report problems now, since a dump makes no second attempt.
  for (auto& [pid, node] : nodes_) node.problem_lasts = true;
  attach_due(now(), notices);
}

void ProcessTree::await_python(const std::vector<pid_t>& roots,
                               Nanos until_window) {
  const Nanos began = now();
  const auto is_worth_waiting = [&] {
    const bool is_early = now() - began < kStartupWait;
    if (query_.job_ids.empty()) {
      return is_early && std::ranges::any_of(roots, [&](pid_t root) {
               return failure_of(root) && may_start_soon(root);
             });
    }
    if (found_python_ || until_window > kLongestJobWait ||
        (!query_.all && nodes_.empty())) {
      return false;
    }
    return now() - began < until_window ||
           (is_early && std::ranges::any_of(nodes_, [&](const auto& entry) {
              return selection_.is_in_jobs(entry.first) &&
                     is_starting(entry.second);
            }));
  };
  // Before their descendants, which might take all the descriptors.
  for (const pid_t root : roots) attach(nodes_.at(root), now());
  for (bool first_round = true;; first_round = false) {
    discover(now());
    for (auto& [pid, node] : nodes_) {
      // A root has just had its attempt. But one that the limit left out may be
      // a launcher, which shows only now that its children are known.
      const bool was_just_tried =
          first_round && pid == node.root && !selection_.was_passed_over(pid);
      if (!node.attached && !was_just_tried &&
          (node.backoff == 0 || now() >= node.next_attempt ||
           selection_.is_in_jobs(pid) ||
           (node.image && !node.image->is_current()))) {
        attach(node, now());
      }
    }
    if (query_.starting || !is_worth_waiting()) return;
    std::this_thread::sleep_for(std::chrono::nanoseconds(kDormantRetry));
  }
}

std::optional<Error> ProcessTree::why_no_job_matches() const {
  if (found_python_ || query_.job_ids.empty()) return std::nullopt;
  for (const auto& [pid, node] : nodes_) {
    if (node.problem && node.problem->code() == ErrorCode::kUnsupported &&
        selection_.is_in_jobs(pid)) {
      return node.problem;
    }
  }
  return selection_.why_nothing_matches();
}

std::vector<const os::Process*> ProcessTree::whole_families() const {
  if ((!query_.subprocesses && !query_.all) || lacked_descriptors_) return {};
  std::vector<const os::Process*> processes;
  processes.reserve(nodes_.size());
  for (const auto& [pid, node] : nodes_) processes.push_back(&node.process);
  return processes;
}

bool ProcessTree::jobs_have_ended() const {
  return found_python_ && !query_.job_ids.empty() &&
         !selection_.jobs_are_alive();
}

void ProcessTree::report_missing(const std::optional<Error>& no_match,
                                 notices::Notices& notices) const {
  if (const auto& pids = selection_.left_out(); !pids.empty()) {
    notices.emplace_back(
        notices::ProcessLimitReached{query_.limit, {pids.begin(), pids.end()}});
  }
  if (no_match) {
    notices.emplace_back(notices::JobNotFound{*no_match});
  } else if (!found_python_ && (query_.starting || query_.all)) {
    notices.emplace_back(notices::PythonNotSeen{query_.all});
  }
  if (lacked_descriptors_) {
    notices.emplace_back(notices::DescriptorLimitReached{});
  }
}

// Why a requested process gives nothing to sample, if so.
std::optional<Error> ProcessTree::failure_of(pid_t root) const {
  const auto is_nested_root = [&](const Node& node) {
    return node.attached && node.parent == root;
  };
  std::optional<Error> problem = nodes_.at(root).problem;
  for (const auto& [pid, node] : nodes_) {
    if ((node.root == root &&
         (node.attached || selection_.was_passed_over(pid))) ||
        is_nested_root(node)) {
      return std::nullopt;
    }
    if (node.root == root && !problem && node.problem &&
        node.problem->code() == ErrorCode::kUnsupported) {
      problem = node.problem;
    }
  }
  if (problem) return problem;

  const Node& node = nodes_.at(root);
  const std::string name = node.process.status().value_or(os::Status{}).name;
  if (node.dormant) {
    return Error(
        ErrorCode::kNotPython,
        fmt::format(
            "process {} ({}) has CPython loaded, but no interpreter is running",
            root, name),
        "try again once it has started Python");
  }
  return Error(
      ErrorCode::kNotPython,
      fmt::format("process {} ({}) is not a Python process{}", root, name,
                  query_.subprocesses ? ", and has none below it" : ""),
      "list Python processes with `gpuprof ps`");
}

bool ProcessTree::is_starting(const Node& node) {
  return !node.problem && (node.dormant || node.process.age().value_or(
                                               kStartupWait) < kStartupWait);
}

bool ProcessTree::may_start_soon(pid_t root) const {
  return std::ranges::any_of(nodes_, [root](const auto& entry) {
    return entry.second.root == root && is_starting(entry.second);
  });
}

void ProcessTree::discover(Nanos time) {
  if (!query_.subprocesses && !query_.all) return;

  std::vector<pid_t> pids = os::all_pids();
  std::vector<pid_t> fresh;
  std::ranges::set_difference(pids, seen_pids_, std::back_inserter(fresh));

  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : fresh) {
    const auto process = os::Process::open(pid);
    const auto status = process ? process->status() : std::nullopt;
    if (status && pid != ::getpid()) children.emplace(status->parent, pid);
  }
  const auto adopt = [&](pid_t parent, pid_t pid, pid_t root) {
    auto process = nodes_.contains(pid) ? std::nullopt : os::Process::open(pid);
    // The pid may have gone to another process since it was listed.
    const auto status = process ? process->status() : std::nullopt;
    if (!status || (!query_.all && status->parent != parent)) return false;
    os::Process spare = process->duplicate();
    if (!os::may_keep(spare.directory(), os::DescriptorUse::kTarget)) {
      lacked_descriptors_ = true;
      return false;
    }
    selection_.add(*process, *status);
    nodes_.try_emplace(pid, Node{.process = std::move(*process),
                                 .root = root,
                                 .spare_descriptor = std::move(spare),
                                 .next_attempt = time + kFirstAttempt});
    return true;
  };
  // Parents first, since a child inherits its job from its parent.
  if (query_.all) {
    for (const auto& [parent, pid] : children) {
      if (!std::ranges::binary_search(fresh, parent)) adopt(parent, pid, 0);
    }
  }
  std::vector<pid_t> parents;
  parents.reserve(nodes_.size());
  for (const auto& [pid, node] : nodes_) parents.push_back(pid);
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    for (auto [child, end] = children.equal_range(parent); child != end;
         ++child) {
      if (adopt(parent, child->second, nodes_.at(parent).root)) {
        parents.push_back(child->second);
      }
    }
  }
  if (query_.all) {
    for (const auto& [parent, pid] : children) adopt(parent, pid, 0);
  }
  // Last, so that a look which has failed misses none.
  seen_pids_ = std::move(pids);
}

void ProcessTree::attach(Node& node, Nanos time) {
  node.backoff = std::clamp(2 * node.backoff, kFirstAttempt,
                            node.dormant ? kDormantRetry : kLongestBackoff);
  node.next_attempt = time + node.backoff;
  node.problem_lasts = std::exchange(node.problem, std::nullopt).has_value();
  node.spare_descriptor.reset();
  try {
    // The image first: if it is still current after the check, the check was of
    // the same program.
    node.image = os::ProgramImage::open(node.process);
    const bool refused =
        !node.image && (errno == EPERM || errno == EACCES || errno == ENOSYS);
    const auto status = node.process.status();
    if (!status) throw os::no_such_process(node.process.pid());
    node.library_kib = status->library_kib;
    if (!query_.is_wanted(node.process, *status)) {
      node.dormant = false;
      return;
    }
    query_.check_access(node.process, *status);
    if (!node.image) {
      if (refused || !status->has_memory) {
        throw os::explain_read_refusal(node.process);
      }
      node.dormant = true;  // In the middle of an exec.
      return;
    }

    selection_.add(node.process, *status);
    const auto search = cpython::find_runtime(
        node.process.pid(), node.image->memory(), node.process.mappings());
    node.dormant = search.dormant;
    if (!search.runtime ||
        !selection_.admits(node.process, *node.image, *search.runtime)) {
      return;
    }
    node.dormant = true;  // In case the observer finds no thread in it yet.
    if (!observer_.attach({node.process, *node.image, *search.runtime})) return;
    node.attached = true;
    node.parent = status->parent;
    selection_.take(node.process.pid());
    found_python_ = true;
  } catch (const os::OutOfDescriptors& error) {
    node.problem = error;
    lacked_descriptors_ = true;
  } catch (const Error& error) {
    node.problem = error;
  }
}

void ProcessTree::detach(Node& node) {
  if (std::exchange(node.attached, false)) observer_.detach(node.process.pid());
}

void ProcessTree::release(pid_t pid) {
  Node& node = nodes_.at(pid);
  detach(node);
  node.dormant = false;
  node.clock = os::CpuClock(pid);
  node.backoff = node.next_attempt = 0;
}

void ProcessTree::attach_due(Nanos time, notices::Notices& notices) {
  for (auto& [pid, node] : nodes_) {
    if (!node.attached && time >= node.next_attempt) attach(node, time);
    // A process that execs or exits can be out of reach for a moment.
    if (!node.problem || !node.problem_lasts || node.problem_reported) {
      continue;
    }
    // Of a whole host, most processes are not the caller's and not Python.
    const ErrorCode code = node.problem->code();
    if ((code == ErrorCode::kUnsupported ||
         (code == ErrorCode::kDenied && !query_.all)) &&
        selection_.is_in_jobs(pid)) {
      notices.emplace_back(
          notices::ProcessUnreadable{pid, *node.problem, pid == node.root});
      node.problem_reported = true;
    }
  }
}

std::optional<Nanos> ProcessTree::next_attempt() const {
  std::optional<Nanos> next;
  for (const auto& [pid, node] : nodes_) {
    if (!node.attached) {
      next = std::min(next.value_or(kNever), node.next_attempt);
    }
  }
  return next;
}

void ProcessTree::review(notices::Notices& notices) {
  for (auto next = nodes_.begin(); next != nodes_.end();) {
    const auto entry = next++;
    auto& [pid, node] = *entry;
    if (node.attached) continue;
    os::CpuClock clock = node.clock;
    if (!clock.has_moved()) continue;
    const auto status = node.process.status();
    node.clock = clock;  // Not before, since that may throw.
    if (status && !status->process_ended()) {
      // After an exec or a new library it may run Python, so try again at once.
      if (node.image && (!node.image->is_current() ||
                         status->library_kib != node.library_kib)) {
        node.backoff = node.next_attempt = 0;
      }
      continue;
    }
    if (pid == node.root && !query_.starting && selection_.is_in_jobs(pid) &&
        !selection_.was_passed_over(pid)) {
      notices.emplace_back(notices::ProcessExited{pid});
    }
    selection_.forget(pid);
    // Another may have its pid before the next listing.
    if (!status) std::erase(seen_pids_, pid);
    nodes_.erase(entry);
  }
}

}  // namespace gpuprof::discovery
