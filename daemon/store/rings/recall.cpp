#include "daemon/store/rings/recall.h"

#include <fmt/format.h>

#include <fstream>
#include <set>

#include "daemon/store/rings/excerpt.h"
#include "lib/base/error.h"
#include "lib/capture/chunk_builder.h"
#include "lib/capture/reader.h"
#include "lib/os/proc/process.h"

namespace gpuprof::store {
namespace {

using Stretch = Rings::Stretch;
using Ring = std::vector<Stretch>;

// With room for a daemon that was suspended.
constexpr Nanos kLongestStretch = 3600 * kSecond;

// Each ring's stretches that may reach into the window, which is on this boot's
// clock.
std::vector<Ring> rings_within(std::vector<Stretch> all,
                               capture::Window window) {
  std::vector<Ring> rings;
  for (Stretch& stretch : all) {
    const Nanos begin = stretch.index.begin_ns() + stretch.shift();
    if (begin >= window.to ||
        (begin < window.from - kLongestStretch && !stretch.is_open)) {
      continue;
    }
    if (rings.empty() ||
        rings.back().back().index.ring() != stretch.index.ring()) {
      rings.emplace_back();
    }
    if (begin <= window.from) rings.back().clear();
    rings.back().push_back(std::move(stretch));
  }
  return rings;
}

// One process, whoever has had its pid before or since.
struct Identity {
  std::string boot;
  std::int64_t start_ticks = 0;

  bool operator==(const Identity&) const = default;
};

template <typename Processes>
std::optional<Identity> find_in(const Processes& processes,
                                const Stretch& stretch, pid_t pid) {
  const auto last =
      std::find_if(processes.rbegin(), processes.rend(),
                   [pid](const auto& one) { return one.pid() == pid; });
  if (last == processes.rend()) return std::nullopt;
  return Identity{stretch.index.boot(), last->start_ticks()};
}

// The last process that the window has seen with this pid.
std::optional<Identity> last_with(pid_t pid, const std::vector<Ring>& rings) {
  std::optional<std::pair<Nanos, Identity>> last;
  for (const Ring& ring : rings) {
    for (const Stretch& stretch : ring) {
      auto found = find_in(stretch.index.processes(), stretch, pid);
      if (!found) found = find_in(stretch.index.ancestors(), stretch, pid);
      if (!found) continue;
      const Nanos start =
          stretch.shift() + found->start_ticks * os::clock_tick();
      if (!last || start > last->first) last = {start, *found};
    }
  }
  if (!last) return std::nullopt;
  return last->second;
}

// Which of a ring's processes the targets mean.
class RingFilter {
 public:
  RingFilter(const Ring& ring, const v1::Targets& targets,
             const std::map<pid_t, Identity>& identities)
      : first_job_(ring.front().index.job()),
        job_ids_(targets.job_ids().begin(), targets.job_ids().end()),
        has_any_pid_(targets.pids().empty()) {
    for (const Stretch& stretch : ring) {
      const ring::Index& index = stretch.index;
      for (const auto& [pid, identity] : identities) {
        if (find_in(index.processes(), stretch, pid) == identity) {
          pids_.insert(pid);
        }
        if (!targets.no_subprocesses() &&
            find_in(index.ancestors(), stretch, pid) == identity) {
          ancestors_.insert(pid);
        }
      }
      const auto is_asked_for = [this](const std::string& id) {
        return job_ids_.contains(id);
      };
      has_first_job_ = std::ranges::any_of(index.job_ids(), is_asked_for);
      has_job_ = has_job_ || has_first_job_ ||
                 std::ranges::any_of(index.jobs(), is_asked_for);
    }
  }

  bool may_match() const {
    return (has_any_pid_ || !pids_.empty() || !ancestors_.empty()) &&
           (job_ids_.empty() || has_job_);
  }
  bool operator()(const v1::Process& process) const {
    return (has_any_pid_ || !ancestors_.empty() ||
            pids_.contains(process.pid())) &&
           (job_ids_.empty() || job_ids_.contains(process.job()) ||
            (has_first_job_ && process.job() == first_job_));
  }
  // Those of the targets' pids that it stands for.
  void add_pids_to(std::set<pid_t>& found) const {
    found.insert(pids_.begin(), pids_.end());
    found.insert(ancestors_.begin(), ancestors_.end());
  }

 private:
  std::string first_job_;
  std::set<std::string> job_ids_;
  bool has_any_pid_;
  std::set<pid_t> pids_;
  std::set<pid_t> ancestors_;
  bool has_first_job_ = false;
  bool has_job_ = false;
};

void read_ring(Rings& rings, const Ring& ring, Excerpt& excerpt) {
  for (const Stretch& stretch : ring) {
    if (&stretch != &ring.back() &&
        excerpt.skips(
            {stretch.index.begin_ns(), (&stretch)[1].index.begin_ns()})) {
      continue;
    }
    const os::Fd file = rings.open(stretch);
    std::ifstream input(os::path_of(file.get()), std::ios::binary);
    std::optional<capture::Reader> reader;
    try {
      reader.emplace(input, stretch.name);
    } catch (const Error&) {
      continue;  // It has expired or is damaged, and its time shows as a gap.
    }
    for (v1::Chunk chunk; reader->next(chunk);) {
      if (!excerpt.add(std::move(chunk))) return;
    }
  }
}

std::vector<v1::Alarm> alarms_of(const Ring& ring,
                                 std::span<const v1::Alarm> all) {
  std::vector<v1::Alarm> own;
  std::ranges::copy_if(all, std::back_inserter(own),
                       [&](const v1::Alarm& alarm) {
                         return alarm.ring() == ring.front().index.ring();
                       });
  return own;
}

// The same for another user's process as for one that never was.
Error nothing_recorded(const std::string& what) {
  return {
      ErrorCode::kNotFound,
      fmt::format("the recorder has nothing of {} in that time", what),
      "ask for another time; gpuprofd's log tells which jobs it has recorded"};
}

std::string notices_of(const std::vector<pid_t>& missing) {
  capture::ChunkBuilder builder({}, now());
  for (const pid_t pid : missing) {
    const Error error = nothing_recorded(fmt::format("process {}", pid));
    v1::Notice& notice = *builder.chunk().add_notices();
    notice.set_code(v1::Notice::PROCESS_UNREADABLE);
    notice.set_text(error.cause());
    notice.set_fix(error.fix());
    notice.set_pid(pid);
    notice.set_target_failed(true);
  }
  builder.chunk().mutable_end()->set_reason(v1::End::WINDOW_OVER);
  return builder.finish(builder.chunk().begin_ns());
}

}  // namespace

void recall(Rings& rings, uid_t user, const v1::RecallRequest& request,
            std::span<const v1::Alarm> alarms,
            const std::function<void(std::string_view)>& output) {
  const v1::Targets& targets = request.targets();
  const Nanos time = now();
  const capture::Window window{time - request.since_ago_ns(),
                               time - request.until_ago_ns()};
  std::vector<Ring> candidates = rings_within(rings.list(user), window);
  std::ranges::sort(candidates, std::greater(),
                    [](const Ring& ring) { return ring.front().age(); });
  std::map<pid_t, Identity> identities;
  for (const pid_t pid : targets.pids()) {
    if (const auto identity = last_with(pid, candidates)) {
      identities[pid] = *identity;
    }
  }

  bool has_output = false;
  const auto write = [&](std::string_view bytes) {
    if (!std::exchange(has_output, true)) output(capture::file_header());
    output(bytes);
  };
  std::set<pid_t> found;
  for (const Ring& ring : candidates) {
    const RingFilter filter(ring, targets, identities);
    if (!filter.may_match()) continue;
    const Nanos shift = ring.back().shift();
    Excerpt::Choice choice{.window = {window.from - shift, window.to - shift},
                           .is_wanted = filter,
                           .with_descendants = !targets.no_subprocesses(),
                           .with_source = !request.no_source(),
                           .alarms = alarms_of(ring, alarms)};
    if (request.has_clock_offset()) {
      choice.clock_offset = request.clock_offset();
      choice.clock_offset->set_offset_ns(request.clock_offset().offset_ns() +
                                         shift);
    }
    Excerpt excerpt(std::move(choice), write);
    read_ring(rings, ring, excerpt);
    if (excerpt.finish()) filter.add_pids_to(found);
  }

  std::vector<pid_t> missing;
  std::ranges::copy_if(targets.pids(), std::back_inserter(missing),
                       [&](pid_t pid) { return !found.contains(pid); });
  if (!has_output) {
    throw nothing_recorded(
        !missing.empty() ? fmt::format("process {}", fmt::join(missing, ", "))
        : targets.job_ids().empty() ? "any process of yours"
                                    : "that job");
  }
  if (!missing.empty()) write(notices_of(missing));
}

std::string cut_capture(Rings& rings, const Cut& cut) {
  constexpr std::size_t kMaxCutBytes = 128 << 20;
  std::string bytes;
  const auto write = [&bytes](std::string_view chunk) {
    if (bytes.empty()) bytes = capture::file_header();
    bytes += chunk;
    if (bytes.size() > kMaxCutBytes) {
      throw Error(ErrorCode::kFailed, "its capture would be too large");
    }
  };
  for (const Ring& ring : rings_within(rings.list(0), cut.window)) {
    if (!cut.rings.contains(ring.front().index.ring())) continue;
    Excerpt excerpt({.window = cut.window,
                     .is_wanted = [](const v1::Process&) { return true; },
                     .with_source = cut.with_source,
                     .gap = cut.gap,
                     .alarms = alarms_of(ring, cut.alarms)},
                    write);
    read_ring(rings, ring, excerpt);
    excerpt.finish();
  }
  return bytes;
}

std::vector<std::string> rings_in(Rings& rings, capture::Window window) {
  std::vector<std::string> ids;
  for (const Ring& ring : rings_within(rings.list(0), window)) {
    if (ring.back().written >= window.from) {
      ids.push_back(ring.back().index.ring());
    }
  }
  return ids;
}

}  // namespace gpuprof::store
