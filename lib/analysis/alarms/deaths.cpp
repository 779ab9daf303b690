#include "lib/analysis/alarms/deaths.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kMaxDeaths = 3;
constexpr std::array kRequestsToEnd = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
// A handler that ends the program mostly gives this plus the signal's number.
constexpr int kStatusOfSignals = 128;

const Crash* crash_of(const Profile& profile, std::size_t process) {
  const auto found =
      std::ranges::find(profile.crashes, process, &Crash::process);
  return found == profile.crashes.end() ? nullptr : &*found;
}

const Frame* last_place(const Evidence& evidence, std::size_t process) {
  const Profile& profile = evidence.profile();
  for (const std::uint32_t thread : evidence.threads(process)) {
    const auto spans = evidence.spans(thread);
    if (profile.threads[thread].tid == profile.processes[process].pid &&
        !spans.empty()) {
      return evidence.facts(spans.back()).place;
    }
  }
  return nullptr;
}

bool is_alike(const Death& one, const Death& other) {
  const auto exception = [](const Death& death) {
    return death.crash == nullptr ? std::string_view() : death.crash->exception;
  };
  return one.exit->status == other.exit->status &&
         one.exit->signal == other.exit->signal &&
         exception(one) == exception(other);
}

}  // namespace

bool leads_job(const Profile& profile, const Process& process) {
  if (is_helper(process)) return false;
  const Process* parent = parent_of(profile, process);
  // Children inherit their parent's rank with its environment.
  return parent == nullptr || (process.rank && process.rank != parent->rank) ||
         (process.cuda && !parent->cuda) || parent->role == capture::kLauncher;
}

bool is_death(const Profile& profile, std::size_t process, const Exit& exit) {
  if (exit.out_of_memory || std::ranges::count(kFaults, exit.signal) > 0) {
    return true;
  }
  if (!leads_job(profile, profile.processes[process])) return false;
  const Crash* crash = crash_of(profile, process);
  if (crash != nullptr) return crash->exception != "KeyboardInterrupt";
  const int signal = exit.status > kStatusOfSignals
                         ? *exit.status - kStatusOfSignals
                         : exit.signal;
  return (exit.signal != 0 || exit.status.value_or(0) != 0) &&
         std::ranges::count(kRequestsToEnd, signal) == 0;
}

std::vector<Finding> death_findings(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  std::vector<Finding> all;
  for (const auto& [process, exit] : profile.recording.exits) {
    if (!is_death(profile, process, exit)) continue;
    const Crash* crash = crash_of(profile, process);
    // Only a signal ends a process where it was last seen.
    all.push_back({.details = Death{&exit, crash},
                   .place = crash != nullptr
                                ? evidence.facts(crash->traceback).place
                            : exit.status ? nullptr
                                          : last_place(evidence, process),
                   .process = &profile.processes[process],
                   .time = exit.time});
  }
  std::ranges::stable_sort(all, {}, [&](const Finding& finding) {
    return profile.captures[finding.process->capture].start_realtime +
           finding.time.value_or(0);
  });
  std::vector<Finding> kept;
  for (const Finding& finding : all) {
    const auto same = std::ranges::find_if(kept, [&](const Finding& one) {
      return is_alike(std::get<Death>(one.details),
                      std::get<Death>(finding.details));
    });
    if (same != kept.end()) {
      ++same->other_processes;
    } else if (kept.size() < kMaxDeaths) {
      kept.push_back(finding);
    }
  }
  return kept;
}

}  // namespace gpuprof::analysis
