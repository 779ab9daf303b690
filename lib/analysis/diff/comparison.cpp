#include "lib/analysis/diff/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lib/analysis/diff/pace.h"
#include "lib/analysis/diff/rows.h"
#include "lib/base/error.h"

namespace gpuprof::diff {
namespace {

using analysis::Metric;
using analysis::View;

constexpr std::size_t kFewestSteps = 3;
// A change must be this much of its row, and this much of one thread's time or
// of all events. Runs of the same code differ by less.
constexpr double kMinOfRow = 0.05;
constexpr double kMinOfWhole = 0.005;
// A line whose variance is more than this share of its square says too little
// about the pace.
constexpr double kVaguestLine = 0.0625;

bool is_of_threads(Metric metric) {
  return !source_of(metric) && !is_of_memory(metric);
}

}  // namespace

Comparison::Comparison(const Both<const View*>& views)
    : views_(views), identities_(identify(views)) {
  Both<Steps> steps;
  if (is_level(metric())) {
    unit_ = Unit::kNone;
  } else {
    steps = {whole_steps(view(kBefore)), whole_steps(view(kAfter))};
    steps_ = {steps[kBefore].periods.size(), steps[kAfter].periods.size()};
    if (std::ranges::min(steps_) >= kFewestSteps) {
      unit_ = Unit::kStep;
    } else {
      steps = {};
    }
  }

  Both<Series> work;
  for (const std::size_t side : {kBefore, kAfter}) {
    const Blocks blocks = cut_into_blocks(view(side), steps[side].periods);
    if (total(blocks.seconds) <= 0) {
      throw Error(ErrorCode::kFailed,
                  fmt::format("the capture from {} has no samples to compare",
                              side == kBefore ? "before" : "after"),
                  "capture for longer, or widen --from and --to");
    }
    seconds_[side] = blocks.seconds;
    work[side] = unit_ == Unit::kStep ? blocks.steps : blocks.seconds;
    tick_ns_[side] = blocks.tick_ns;
    add_parts(side, blocks, steps[side]);
  }
  for (Lane& lane : lanes_) lane.work = work;

  for (const std::size_t side : {kBefore, kAfter}) {
    double whole = seconds(side) * kSecond;
    if (!is_of_threads(metric())) {
      whole = lanes_.empty() ? 0 : lanes_.front().amounts[side];
    }
    least_per_unit_ =
        std::max(least_per_unit_, kMinOfWhole * whole / total(work[side]));
    least_per_second_ =
        std::max(least_per_second_, kMinOfWhole * whole / seconds(side));
  }
  if (unit_ != Unit::kSecond) return;
  for (std::uint32_t lane = 0; lane < lanes_.size(); ++lane) find_pace(lane);
}

void Comparison::add_parts(std::size_t side, const Blocks& blocks,
                           const Steps& steps) {
  std::map<const profile::Thread*, std::uint32_t> known;
  for (const Amount& amount : blocks.amounts) {
    const auto [entry, added] = known.try_emplace(amount.thread);
    if (added) {
      const std::string name =
          is_of_threads(metric()) ? kind_of(view(side), *amount.thread) : "";
      entry->second =
          std::ranges::find(lanes_, name, &Lane::name) - lanes_.begin();
      if (entry->second == lanes_.size()) lanes_.push_back({name});
    }
    Lane& lane = lanes_[entry->second];
    lane.amounts[side] += amount.value;
    lane.takes_steps = lane.takes_steps || amount.thread == steps.thread;
    parts_.push_back({amount, static_cast<std::uint32_t>(side), entry->second});
  }
}

// Events are counted, so that a kernel that got faster is still as much work.
void Comparison::find_pace(std::uint32_t index) {
  Lane& lane = lanes_[index];
  const bool by_time = is_of_threads(metric());
  const Both<Series> nothing = {Series(seconds_[kBefore].size()),
                                Series(seconds_[kAfter].size())};
  const auto add = [by_time](const std::vector<const Part*>& parts,
                             Both<Series>& sums) {
    for (const Part* part : parts) {
      sums[part->side][part->block] += by_time ? part->value : part->events;
    }
  };
  std::vector<const Part*> own;
  for (const Part& part : parts_) {
    if (part.lane == index) own.push_back(&part);
  }
  const std::vector<std::vector<const Part*>> rows =
      split_into_rows(*this, own, analysis::Grouping::kOwnLine);

  // Events may come in bursts, and their shares of the count are still steady.
  Both<Series> whole = by_time ? seconds_ : nothing;
  if (!by_time) add(own, whole);

  // The first holds all the vague ones.
  std::vector<std::vector<const Part*>> lines(1);
  std::vector<Both<Estimate>> rates(1);
  bool any_changed = false;
  for (const std::vector<const Part*>& row : rows) {
    Both<Series> sums = nothing;
    add(row, sums);
    const Both<Estimate> rate = estimate(sums, lane, whole);
    any_changed = any_changed || !by_time ||
                  judge(rate, least_per_second_, rows.size()).is_real;
    if (rate[kBefore].value == 0 || rate[kAfter].value == 0) continue;
    if (std::ranges::all_of(rate, [](const Estimate& one) {
          return one.variance() <= kVaguestLine * one.value * one.value;
        })) {
      lines.push_back(row);
      rates.push_back(rate);
    } else {
      lines[0].insert(lines[0].end(), row.begin(), row.end());
    }
  }
  if (!any_changed) return;
  Both<Series> vague = nothing;
  add(lines[0], vague);
  rates[0] = estimate(vague, lane, whole);

  const std::vector<std::size_t> kept = in_proportion(rates);
  lane.pace_is_ambiguous = kept.empty() || kept.back() == 0;
  if (lane.pace_is_ambiguous) return;
  Both<Series> work = nothing;
  for (const std::size_t line : kept) {
    add(lines[line], work);
    if (line != 0) ++lane.pace_lines;
  }
  lane.pace_amounts = {total(work[kBefore]), total(work[kAfter])};
  const double in_a_second = lane.pace_amounts[kBefore] / seconds(kBefore);
  for (Series& series : work) {
    for (double& block : series) block /= in_a_second;
  }
  lane.work = work;
  unit_ = Unit::kWork;
}

Both<Estimate> Comparison::estimate(const Both<Series>& amounts,
                                    const Lane& lane,
                                    const Both<Series>& work) const {
  Both<double> wholes;
  double hits = 0;
  double ticks = 0;
  for (const std::size_t side : {kBefore, kAfter}) {
    wholes[side] = std::max(lane.amounts[side], seconds(side) * kSecond);
    const double tick = std::max<double>(tick_ns_[side], kMicrosecond);
    hits += total(amounts[side]) / tick;
    ticks += wholes[side] / tick;
  }
  // As of independent samples. The share in both captures together counts too,
  // since one with few samples can miss a row altogether.
  const auto spread = [](double share) { return share * (1 - share); };
  Both<Estimate> estimates;
  for (const std::size_t side : {kBefore, kAfter}) {
    estimates[side] = ratio(amounts[side], work[side]);
    if (tick_ns_[side] == 0) continue;
    estimates[side].least_variance =
        std::max({0.0, spread(hits / ticks),
                  spread(total(amounts[side]) / wholes[side])}) *
        tick_ns_[side] * wholes[side] / std::pow(total(work[side]), 2);
  }
  return estimates;
}

Measure Comparison::measure(std::span<const Part* const> parts) const {
  std::map<std::uint32_t, Both<Series>> by_lane;
  Measure measure;
  double doubtful = 0;
  double all = 0;
  for (const Part* part : parts) {
    const Lane& lane = lanes_[part->lane];
    const auto [entry, added] = by_lane.try_emplace(part->lane);
    if (added) {
      entry->second = {Series(seconds_[kBefore].size()),
                       Series(seconds_[kAfter].size())};
    }
    entry->second[part->side][part->block] += part->value;
    if (part->events > 0) {
      measure.events[part->side] += part->events / total(lane.work[part->side]);
    }
    all += part->value;
    if (unit_ == Unit::kStep ? part->is_waiting && !lane.takes_steps
                             : is_of_threads(metric())) {
      doubtful += part->value;
    }
  }
  measure.must_change_per_second = doubtful > all / 2;

  for (const auto& [index, amounts] : by_lane) {
    const Lane& lane = lanes_[index];
    Both<Estimate> per_unit = estimate(amounts, lane, lane.work);
    const Both<Estimate> per_second = estimate(amounts, lane, seconds_);
    for (const std::size_t side : {kBefore, kAfter}) {
      if (lane.pace_lines > 0) {
        per_unit[side].least_variance += std::pow(per_unit[side].value, 2) *
                                         tick_ns_[side] /
                                         lane.pace_amounts[side];
      }
      measure.per_unit[side] += per_unit[side];
      measure.per_second[side] += per_second[side];
    }
  }
  return measure;
}

bool Comparison::can_change(const Measure& measure) const {
  return std::max(measure.per_unit[kBefore].value,
                  measure.per_unit[kAfter].value) >= least_per_unit_;
}

Change Comparison::judge(const Both<Estimate>& estimates, double least,
                         std::size_t tests) const {
  Change change{estimates[kBefore].value, estimates[kAfter].value};
  change.detectable = std::max(
      {least, kMinOfRow * change.before,
       unit_ == Unit::kNone
           ? 0
           : noise(estimates, {seconds(kBefore), seconds(kAfter)}, tests)});
  change.is_real = std::abs(change.difference()) > change.detectable;
  return change;
}

Change Comparison::judge(const Measure& measure, std::size_t tests) const {
  Change change = judge(measure.per_unit, least_per_unit_, tests);
  if (!measure.must_change_per_second) return change;
  const Change plain = judge(measure.per_second, least_per_second_, tests);
  if (!plain.is_real || (plain.difference() > 0) != (change.difference() > 0)) {
    change.is_real = false;
  } else if (unit_ == Unit::kWork && !change.is_real) {
    // A vague pace is wrong by a factor, which hides no large fall, and no row
    // that is new or gone.
    const double noise =
        change.before == 0 || change.after == 0
            ? plain.detectable * change.difference() / plain.difference()
            : noise_as_factor(measure.per_unit,
                              {seconds(kBefore), seconds(kAfter)}, tests);
    change.detectable =
        std::min(change.detectable,
                 std::max({least_per_unit_, kMinOfRow * change.before, noise}));
    change.is_real = std::abs(change.difference()) > change.detectable;
  }
  return change;
}

Change Comparison::duration(const Lane& lane) const {
  Both<Estimate> estimates;
  for (const std::size_t side : {kBefore, kAfter}) {
    Series nanoseconds = seconds_[side];
    for (double& block : nanoseconds) block *= kSecond;
    estimates[side] = ratio(nanoseconds, lane.work[side]);
    if (lane.pace_lines > 0) {
      estimates[side].least_variance = std::pow(estimates[side].value, 2) *
                                       tick_ns_[side] / lane.pace_amounts[side];
    }
  }
  return judge(estimates, 0, 1);
}

}  // namespace gpuprof::diff
