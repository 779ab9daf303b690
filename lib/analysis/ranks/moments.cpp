#include "lib/analysis/ranks/moments.h"

#include "lib/frameworks/names.h"

namespace gpuprof::analysis {
namespace {

// A launch takes microseconds unless the queue is full.
constexpr Nanos kShortestBlockedLaunch = kMillisecond;

class MomentFinder {
 public:
  MomentFinder(const Evidence& evidence,
               std::span<const std::vector<const Cell*>> cells)
      : evidence_(evidence), profile_(evidence.profile()), cells_(cells) {}

  std::vector<Moment> find(std::uint32_t thread) const;

 private:
  const Wait& wait_in(const Moment& moment) const {
    return evidence_.wait(moment.cell->stack);
  }
  Activity activity_in(const Moment& moment) const {
    return profile_.states[moment.cell->state].activity;
  }
  std::vector<Moment> own_moments(std::uint32_t thread) const;
  bool is_autograd_thread(std::uint32_t thread) const;
  std::vector<Moment> delegate(std::span<const Moment> callers,
                               std::uint32_t autograd_thread) const;
  void mark_waits(std::span<Moment> moments, const Capture& capture) const;

  const Evidence& evidence_;
  const Profile& profile_;
  std::span<const std::vector<const Cell*>> cells_;
};

std::vector<Moment> MomentFinder::own_moments(std::uint32_t thread) const {
  std::vector<Moment> moments;
  for (const Span& span : evidence_.spans(thread)) {
    const Cell* cell = &profile_.cells[span.cell];
    moments.push_back({span.start, span.end, cell, cell});
  }
  if (moments.empty()) {
    for (const Cell* cell : cells_[thread]) {
      moments.push_back({0, 0, cell, cell});
    }
  }
  // The driver spins while it waits, and a thread that spins on a crowded host
  // often stops too late for a native stack. Such a sample takes the stack of
  // the one before or after it, if that is at the same line.
  const auto fill_from = [&](Moment& moment, const Moment& neighbour) {
    if (wait_in(moment).lacks_native &&
        wait_in(moment).kind < Wait::Kind::kLaunch &&
        activity_in(moment) == Activity::kRunning &&
        activity_in(neighbour) == Activity::kRunning &&
        !wait_in(neighbour).lacks_native &&
        evidence_.facts(moment.cell->stack).place ==
            evidence_.facts(neighbour.cell->stack).place) {
      moment.cell = moment.own_cell = neighbour.cell;
    }
  };
  for (std::size_t i = 1; i < moments.size(); ++i) {
    fill_from(moments[i], moments[i - 1]);
  }
  for (std::size_t i = moments.size(); i-- > 1;) {
    fill_from(moments[i - 1], moments[i]);
  }
  return moments;
}

bool MomentFinder::is_autograd_thread(std::uint32_t thread) const {
  return profile_.threads[thread].name.starts_with(
             frameworks::kAutogradThread) ||
         std::ranges::any_of(cells_[thread], [this](const Cell* cell) {
           return evidence_.wait(cell->stack).in_autograd_thread;
         });
}

std::vector<Moment> MomentFinder::delegate(
    std::span<const Moment> callers, std::uint32_t autograd_thread) const {
  std::vector<Moment> work = own_moments(autograd_thread);
  // Asleep outside Python and any known wait, it has nothing to do.
  std::erase_if(work, [this](const Moment& moment) {
    return activity_in(moment) == Activity::kBlocked &&
           wait_in(moment).python == kEmptyStack &&
           wait_in(moment).kind == Wait::Kind::kNone;
  });
  std::vector<Moment> moments;
  for (Moment rest : callers) {
    const bool is_open =
        rest.cell == rest.own_cell && sleeps_in_backward(evidence_, rest);
    if (is_open && rest.duration() == 0 && !work.empty()) {
      rest.cell = work.front().cell;
    }
    if (!is_open || rest.duration() == 0) {
      moments.push_back(rest);
      continue;
    }
    for (auto part =
             std::ranges::upper_bound(work, rest.start, {}, &Moment::end);
         part != work.end() && part->start < rest.end; ++part) {
      if (part->start > rest.start) {
        moments.push_back({rest.start, part->start, rest.cell, rest.own_cell});
      }
      moments.push_back({std::max(part->start, rest.start),
                         std::min(part->end, rest.end), part->cell,
                         rest.own_cell});
      rest.start = moments.back().end;
    }
    if (rest.duration() > 0) moments.push_back(rest);
  }
  return moments;
}

void MomentFinder::mark_waits(std::span<Moment> moments,
                              const Capture& capture) const {
  for (auto first = moments.begin(); first != moments.end();) {
    const Wait& wait = wait_in(*first);
    auto next = first + 1;
    bool lasts = true;
    if (wait.kind == Wait::Kind::kLaunch) {
      next = std::find_if(next, moments.end(), [&](const Moment& later) {
        return wait_in(later).kind != wait.kind ||
               wait_in(later).launch != wait.launch;
      });
      const Nanos end = std::prev(next)->end;
      // One sample stands for a period, but shows only an instant.
      const auto tick = std::ranges::upper_bound(capture.ticks, first->start);
      const Nanos seen_from =
          tick == capture.ticks.end() ? first->start : *tick;
      lasts = end == first->start || end - seen_from >= kShortestBlockedLaunch;
    }
    for (; first != next; ++first) {
      first->waits = lasts && wait_in(*first).holds(activity_in(*first));
    }
  }
}

std::vector<Moment> MomentFinder::find(std::uint32_t thread) const {
  std::vector<Moment> moments = own_moments(thread);
  for (const std::uint32_t other :
       evidence_.threads(profile_.threads[thread].process)) {
    if (other != thread && is_autograd_thread(other)) {
      moments = delegate(moments, other);
    }
  }
  mark_waits(moments, evidence_.capture_of(thread));
  return moments;
}

}  // namespace

bool sleeps_in_backward(const Evidence& evidence, const Moment& moment) {
  const Cell& cell = *moment.own_cell;
  return evidence.wait(cell.stack).kind == Wait::Kind::kBackward &&
         evidence.profile().states[cell.state].activity == Activity::kBlocked;
}

std::vector<Moment> moments_of(
    const Evidence& evidence, std::uint32_t thread,
    std::span<const std::vector<const Cell*>> cells) {
  return MomentFinder(evidence, cells).find(thread);
}

}  // namespace gpuprof::analysis
