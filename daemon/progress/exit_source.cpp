#include "daemon/progress/exit_source.h"

#include <sys/wait.h>

#include "lib/os/descriptors.h"

namespace gpuprof::progress {
namespace {

constexpr Nanos kOomReadingPeriod = 5 * kSecond;
// A target that has ended, and whose process has not by then, has called exec.
constexpr Nanos kLongestExit = 2 * kSecond;
// The kernel takes a killed process's memory before that begins to exit.
constexpr Nanos kTimeToBeginExit = 20 * kMillisecond;
constexpr int kLooksForException = 4;

}  // namespace

void ExitSource::begin(std::span<sampling::Target* const> targets,
                       Nanos /*opens*/, sampling::SampleBatch& batch) {
  tick(targets, batch);
}

// Python keeps the exception only until it has run its exit handlers. So it is
// looked for in the first samples after the main program has left the stack.
void ExitSource::look_for_exception(sampling::Target& target, Watched& watched,
                                    sampling::SampleBatch& batch) {
  const cpython::Stack* stack = target.threads().main_stack();
  if (stack == nullptr || stack->unsettled) return;
  const Address outermost =
      stack->frames.empty() ? 0 : stack->frames.front().code->address;
  if (std::exchange(watched.outermost_code, outermost) != outermost &&
      watched.looks_for_exception == 0) {
    watched.looks_for_exception = kLooksForException;
  }
  if (watched.looks_for_exception <= 0) return;
  const std::size_t known = batch.crashes.size();
  target.add_crash(batch);
  watched.looks_for_exception =
      batch.crashes.size() > known ? -1 : watched.looks_for_exception - 1;
}

void ExitSource::tick(std::span<sampling::Target* const> targets,
                      sampling::SampleBatch& batch) {
  const Nanos time = now();
  try {
    for (sampling::Target* target : targets) {
      if (target->has_ended()) continue;
      auto entry = watched_.find(target->record().id());
      if (entry == watched_.end()) {
        Watched added{os::ExitProbe(target->process())};
        added.cgroups = target->process().cgroups();
        added.oom_kills.fill(os::read_oom_kills(added.cgroups));
        entry = watched_.emplace(target->record().id(), std::move(added)).first;
      }
      entry->second.seen = time;
      if (target->threads().has_awake_threads()) {
        look_for_exception(*target, entry->second, batch);
      }
    }
    report_ended(time, batch);
  } catch (const os::OutOfDescriptors&) {
    // The next tick tries again.
  }
}

// Those that were last seen `before` then.
void ExitSource::report_ended(Nanos before, sampling::SampleBatch& batch) {
  std::erase_if(watched_, [&](const auto& entry) {
    const auto& [id, watched] = entry;
    if (watched.seen >= before) return false;
    const std::optional<int> status = watched.probe.wait_status();
    if (!status && watched.probe.process().stat()) {
      return now() - watched.seen > kLongestExit;
    }
    v1::Exit& exit = batch.exits.emplace_back();
    exit.set_process(id);
    exit.set_time_ns(now());
    if (status && WIFEXITED(*status)) exit.set_status(WEXITSTATUS(*status));
    if (status && WIFSIGNALED(*status)) exit.set_signal(WTERMSIG(*status));
    if (!status || exit.signal() == SIGKILL) {
      const os::OomKills kills = os::read_oom_kills(watched.cgroups);
      const os::OomKills& earlier = watched.oom_kills.front();
      // One kill accounts for one death, though a launcher then kills the rest.
      const std::uint64_t told =
          std::max(earlier.count,
                   told_kills_.folder == kills.folder ? told_kills_.count : 0);
      exit.set_out_of_memory(kills.folder == earlier.folder &&
                             kills.count > told);
      if (exit.out_of_memory()) told_kills_ = {kills.folder, told + 1};
    }
    return true;
  });
}

void ExitSource::review(std::span<sampling::Target* const> /*targets*/,
                        sampling::SampleBatch& /*batch*/) {
  if (now() < next_oom_reading_) return;
  next_oom_reading_ = now() + kOomReadingPeriod;
  std::map<std::string, os::OomKills> by_cgroups;
  try {
    for (auto& [id, watched] : watched_) {
      std::string cgroups = watched.probe.process().cgroups();
      if (cgroups.empty()) continue;
      const auto [kills, is_new] = by_cgroups.try_emplace(cgroups);
      if (is_new) kills->second = os::read_oom_kills(cgroups);
      const bool has_moved =
          kills->second.folder != watched.oom_kills.back().folder;
      watched.oom_kills = {has_moved ? kills->second : watched.oom_kills.back(),
                           kills->second};
      watched.cgroups = std::move(cgroups);
    }
  } catch (const os::OutOfDescriptors&) {
    // The readings before still serve.
  }
}

void ExitSource::end(sampling::SampleBatch& batch) {
  sleep_for(kTimeToBeginExit);
  report_ended(kNever, batch);
}

}  // namespace gpuprof::progress
