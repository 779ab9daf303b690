#include "daemon/sampler/process_tree.h"

#include <fmt/core.h>

#include <thread>

#include "lib/os/descriptors.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::sampler {
namespace {

constexpr Nanos kFollowPeriod = 2 * kMillisecond;
constexpr Nanos kDiscoverAnyway = 250 * kMillisecond;
// A child is a copy of its parent until it execs, which it mostly does at once.
constexpr Nanos kFirstAttempt = 10 * kMillisecond;
constexpr Nanos kDormantRetry = 50 * kMillisecond;
constexpr Nanos kStartupWait = 2 * kSecond;
constexpr Nanos kLongestBackoff = 60 * kSecond;
// A request cannot be stopped before it has been answered.
constexpr Nanos kLongestJobWait = 5 * kSecond;

Nanos time_until_window(const Options& options) {
  return options.delay + (options.start == 0 ? 0 : options.start - now());
}

}  // namespace

ProcessTree::ProcessTree(CaptureContext& capture)
    : capture_(capture),
      selection_(capture.options),
      load_average_(os::open_at(AT_FDCWD, "/proc/loadavg")) {}

void ProcessTree::add_root(pid_t pid) {
  auto process = os::Process::open(pid);
  const auto status = process ? process->status() : std::nullopt;
  if (!status) throw os::no_such_process(pid);
  if (status->group != pid) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("{} is a thread of process {}", pid, status->group),
                fmt::format("pass --pid {}", status->group));
  }
  if (!os::may_keep(process->directory(), os::DescriptorUse::kTarget)) {
    throw os::OutOfDescriptors();
  }
  capture_.options.check_access(*process, *status);
  selection_.meet(*process, *status);
  members_.try_emplace(pid,
                       Member{.process = std::move(*process), .root = pid});
}

void ProcessTree::start(Batch& batch) {
  const Options& options = capture_.options;
  std::vector<Error> failures;
  std::vector<pid_t> roots;
  for (const pid_t pid : options.pids) {
    try {
      add_root(pid);
      roots.push_back(pid);
    } catch (const Error& error) {
      failures.push_back(error);
    }
  }

  const bool is_far_off = time_until_window(options) > kLongestJobWait;
  await_python(roots);
  // Where pids have wrapped around, a worker was admitted before its parent.
  for (auto& [pid, member] : members_) {
    if (selection_.serves_one_left_out(pid)) member.target.reset();
  }
  for (const pid_t root : roots) {
    const auto failure = failure_of(root);
    if (!failure || ((options.starting || !options.job_ids.empty()) &&
                     failure->code() == ErrorCode::kNotPython)) {
      continue;
    }
    failures.push_back(*failure);
    std::erase_if(members_, [root](const auto& entry) {
      return entry.second.root == root;
    });
  }
  if (!options.all && failures.size() == options.pids.size()) {
    if (failures.size() == 1) throw Error(failures.front());
    std::string causes;
    for (const Error& failure : failures) {
      causes += (causes.empty() ? "" : "; ") + failure.cause();
    }
    throw Error(failures.front().code(), causes, failures.front().fix());
  }
  if (!options.starting && !is_far_off) {
    if (const auto failure = why_no_job_matches()) throw Error(*failure);
  }
  for (const Error& failure : failures) batch.notify(failure, true);
  // A dump has no second chance.
  for (auto& [pid, member] : members_) member.problem_lasts = true;
  attach_due(batch, now());
}

void ProcessTree::await_python(const std::vector<pid_t>& roots) {
  const Options& options = capture_.options;
  const Nanos began = now();
  const Nanos until_window = time_until_window(options);
  const auto is_worth_waiting = [&] {
    const bool is_early = now() - began < kStartupWait;
    if (options.job_ids.empty()) {
      return is_early && std::ranges::any_of(roots, [&](pid_t root) {
               return failure_of(root) && may_start_soon(root);
             });
    }
    if (found_python_ || until_window > kLongestJobWait || is_empty()) {
      return false;
    }
    return now() - began < until_window ||
           (is_early && std::ranges::any_of(members_, [&](const auto& entry) {
              return selection_.is_in_jobs(entry.first) &&
                     is_starting(entry.second);
            }));
  };
  // Before their descendants, which might take all the descriptors.
  for (const pid_t root : roots) attach(members_.at(root), now());
  while (true) {
    discover(now());
    for (auto& [pid, member] : members_) {
      if (!member.target &&
          (member.backoff == 0 || now() >= member.next_attempt ||
           selection_.is_in_jobs(pid) ||
           (member.image && !member.image->is_current()))) {
        attach(member, now());
      }
    }
    if (options.starting || !is_worth_waiting()) return;
    std::this_thread::sleep_for(std::chrono::nanoseconds(kDormantRetry));
  }
}

std::optional<Error> ProcessTree::why_no_job_matches() const {
  if (found_python_ || capture_.options.job_ids.empty()) return std::nullopt;
  for (const auto& [pid, member] : members_) {
    if (member.problem && member.problem->code() == ErrorCode::kUnsupported &&
        selection_.is_in_jobs(pid)) {
      return member.problem;
    }
  }
  return selection_.why_nothing_matches();
}

std::optional<Error> ProcessTree::why_some_are_missing() const {
  if (!lacked_descriptors_) return std::nullopt;
  const os::OutOfDescriptors lack;
  return Error(lack.code(), "some processes are left out: " + lack.cause(),
               lack.fix());
}

// Why a requested process gives nothing to sample, if so.
std::optional<Error> ProcessTree::failure_of(pid_t root) const {
  const auto is_nested_root = [&](const Member& member) {
    return member.target && member.target->record().parent_pid() == root;
  };
  std::optional<Error> problem = members_.at(root).problem;
  for (const auto& [pid, member] : members_) {
    if ((member.root == root &&
         (member.target || selection_.was_passed_over(pid))) ||
        is_nested_root(member)) {
      return std::nullopt;
    }
    if (member.root == root && !problem && member.problem &&
        member.problem->code() == ErrorCode::kUnsupported) {
      problem = member.problem;
    }
  }
  if (problem) return problem;

  const Member& member = members_.at(root);
  const std::string name = member.process.status().value_or(os::Status{}).name;
  if (member.dormant) {
    return Error(
        ErrorCode::kNotPython,
        fmt::format(
            "process {} ({}) has CPython loaded, but no interpreter is running",
            root, name),
        "try again once it has started Python");
  }
  return Error(
      ErrorCode::kNotPython,
      fmt::format(
          "process {} ({}) is not a Python process{}", root, name,
          capture_.options.subprocesses ? ", and has none below it" : ""),
      "list Python processes with `gpuprof ps`");
}

bool ProcessTree::is_starting(const Member& member) {
  return !member.problem &&
         (member.dormant ||
          member.process.age().value_or(kStartupWait) < kStartupWait);
}

bool ProcessTree::may_start_soon(pid_t root) const {
  return std::ranges::any_of(members_, [root](const auto& entry) {
    return entry.second.root == root && is_starting(entry.second);
  });
}

void ProcessTree::discover(Nanos time) {
  const Options& options = capture_.options;
  if (!options.subprocesses && !options.all) return;

  std::vector<pid_t> pids = os::all_pids();
  std::vector<pid_t> fresh;
  std::ranges::set_difference(pids, seen_pids_, std::back_inserter(fresh));
  seen_pids_ = std::move(pids);

  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : fresh) {
    const auto process = os::Process::open(pid);
    const auto status = process ? process->status() : std::nullopt;
    if (status && pid != ::getpid()) children.emplace(status->parent, pid);
  }
  const auto adopt = [&](pid_t parent, pid_t pid, pid_t root) {
    auto process =
        members_.contains(pid) ? std::nullopt : os::Process::open(pid);
    // The pid may have gone to another process since it was listed.
    const auto status = process ? process->status() : std::nullopt;
    if (!status || (!options.all && status->parent != parent)) return false;
    os::Process room = process->duplicate();
    if (!os::may_keep(room.directory(), os::DescriptorUse::kTarget)) {
      lacked_descriptors_ = true;
      return false;
    }
    selection_.meet(*process, *status);
    members_.try_emplace(pid, Member{.process = std::move(*process),
                                     .root = root,
                                     .room_for_image = std::move(room),
                                     .next_attempt = time + kFirstAttempt});
    return true;
  };
  // Parents first, since a child is in their job.
  if (options.all) {
    for (const auto& [parent, pid] : children) {
      if (!std::ranges::binary_search(fresh, parent)) adopt(parent, pid, 0);
    }
  }
  std::vector<pid_t> parents;
  for (const auto& [pid, member] : members_) parents.push_back(pid);
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    for (auto [child, end] = children.equal_range(parent); child != end;
         ++child) {
      if (adopt(parent, child->second, members_.at(parent).root)) {
        parents.push_back(child->second);
      }
    }
  }
  if (options.all) {
    for (const auto& [parent, pid] : children) adopt(parent, pid, 0);
  }
}

void ProcessTree::attach(Member& member, Nanos time) {
  member.backoff = std::clamp(2 * member.backoff, kFirstAttempt,
                              member.dormant ? kDormantRetry : kLongestBackoff);
  member.next_attempt = time + member.backoff;
  member.problem_lasts =
      std::exchange(member.problem, std::nullopt).has_value();
  member.room_for_image.reset();
  try {
    // The image first: if it is still current after the check, the check was of
    // the same program.
    member.image = os::ProgramImage::open(member.process);
    const bool refused =
        !member.image && (errno == EPERM || errno == EACCES || errno == ENOSYS);
    const auto status = member.process.status();
    if (!status) throw os::no_such_process(member.process.pid());
    member.library_kib = status->library_kib;
    capture_.options.check_access(member.process, *status);
    if (!member.image) {
      if (refused || !status->has_memory) {
        throw os::explain_read_refusal(member.process);
      }
      member.dormant = true;  // In the middle of an exec.
      return;
    }

    selection_.meet(member.process, *status);
    const auto search =
        cpython::find_runtime(member.process.pid(), member.image->memory(),
                              member.process.mappings());
    member.dormant = search.dormant;
    if (!search.runtime ||
        !selection_.admits(member.process, *member.image, *search.runtime)) {
      return;
    }
    auto target = std::make_unique<Target>(capture_, member.process,
                                           *member.image, *search.runtime);
    member.dormant = true;
    if (!target->has_python_thread() || !member.image->is_current()) return;
    member.target = std::move(target);
    selection_.take(member.process.pid());
    found_python_ = true;
  } catch (const os::OutOfDescriptors& error) {
    member.problem = error;
    lacked_descriptors_ = true;
  } catch (const Error& error) {
    member.problem = error;
  }
}

void ProcessTree::attach_due(Batch& batch, Nanos time) {
  for (auto& [pid, member] : members_) {
    if (member.target && member.target->has_ended()) {
      member.target.reset();
      member.dormant = false;
      member.backoff = member.next_attempt = 0;
    }
    if (!member.target && time >= member.next_attempt) attach(member, time);
    // A process that execs or exits can be out of reach for a moment.
    if (!member.problem || !member.problem_lasts || member.problem_reported) {
      continue;
    }
    // Of a whole host, most processes are not the caller's and not Python.
    const ErrorCode code = member.problem->code();
    if ((code == ErrorCode::kUnsupported ||
         (code == ErrorCode::kDenied && !capture_.options.all)) &&
        selection_.is_in_jobs(pid)) {
      batch.notify(*member.problem, pid == member.root);
      member.problem_reported = true;
    }
  }
  list_targets();
}

void ProcessTree::list_targets() {
  targets_.clear();
  for (const auto& [pid, member] : members_) {
    if (member.target && !member.target->has_ended()) {
      targets_.push_back(member.target.get());
    }
  }
  capture_.targets = static_cast<int>(targets_.size());
}

// The last field of /proc/loadavg is the newest pid or thread id.
bool ProcessTree::ids_were_allocated() {
  std::array<char, 128> buffer{};
  if (::pread(load_average_.get(), buffer.data(), buffer.size() - 1, 0) <= 0) {
    return true;
  }
  std::string_view id = buffer.data();
  id.remove_prefix(id.rfind(' ') + 1);
  return std::exchange(last_allocated_id_, id) != id;
}

void ProcessTree::follow(Batch& batch, Nanos time) {
  if (time < next_follow_) return;
  if (ids_were_allocated() || time >= next_discovery_) {
    next_discovery_ = time + kDiscoverAnyway;
    discover(time);
    for (Target* target : targets_) target->find_new_threads();
  }
  // On a host that forks all the time, this must not crowd out the sampling.
  const Nanos cost = now() - time;
  next_follow_ = time + std::clamp(4 * cost, kFollowPeriod, kDiscoverAnyway);
  attach_due(batch, time);
}

void ProcessTree::review(Batch& batch, Nanos time) {
  for (auto entry = members_.begin(); entry != members_.end();) {
    Member& member = entry->second;
    const auto status = member.process.status();
    const bool exited = !status || status->process_ended();
    if (member.target && exited) member.target->end(batch);
    if (member.target && member.target->confirm(batch)) {
      try {
        capture_.options.check_access(member.process, *status);
        member.target->describe(batch, *status, time);
      } catch (const os::OutOfDescriptors&) {
        throw;
      } catch (const Error&) {
        member.target->end(batch);  // The next attempt to attach will say why.
      }
      selection_.note_role(entry->first, member.target->record().role());
      const auto parent = members_.find(status->parent);
      if (member.target->record().has_rank() && parent != members_.end() &&
          parent->second.target) {
        parent->second.target->note_child_with_rank();
      }
    } else if (!exited && member.image &&
               (!member.image->is_current() ||
                status->library_kib != member.library_kib)) {
      member.backoff = member.next_attempt = 0;
    }

    if (exited && entry->first == member.root && !capture_.options.starting &&
        selection_.is_in_jobs(entry->first) &&
        !selection_.was_passed_over(entry->first)) {
      batch.notify({ErrorCode::kNotFound,
                    fmt::format("process {} exited during the capture; its "
                                "samples until then are kept",
                                entry->first)});
    }
    if (exited) selection_.forget(entry->first);
    entry = exited ? members_.erase(entry) : std::next(entry);
  }
  jobs_ended_ = found_python_ && !capture_.options.job_ids.empty() &&
                capture_.options.duration == 0 && !selection_.jobs_are_alive();
  list_targets();
}

}  // namespace gpuprof::sampler
