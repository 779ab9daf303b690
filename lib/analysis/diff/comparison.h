// Two views on one scale, and the test of whether a part of them has changed.
#pragma once

#include <span>

#include "lib/analysis/diff/blocks.h"
#include "lib/analysis/diff/identities.h"
#include "lib/analysis/query/rows.h"

namespace gpuprof::diff {

// What the amounts are divided by.
enum class Unit {
  kStep,
  kWork,  // As much as took a second before. Some lanes have a pace.
  kSecond,
  kNone,  // They are levels.
};

// The threads of both captures that have one role and, but for digits, one
// name. All events are in one lane.
struct Lane {
  std::string name;
  Both<Series> work = {};     // In the unit.
  Both<double> amounts = {};  // All that it has.
  bool takes_steps = false;
  // Where its work is judged by lines that kept their proportions: how many,
  // and their amounts.
  std::size_t pace_lines = 0;
  Both<double> pace_amounts = {};
  bool pace_is_ambiguous = false;
};

struct Part : Amount {
  std::uint32_t side = 0;
  std::uint32_t lane = 0;
};

// Of some parts together.
struct Measure {
  Both<Estimate> per_unit;
  Both<Estimate> per_second;
  Both<double> events = {};  // For each unit.
  // A parked thread waits as long in a second and less in a shorter step, and a
  // pace is only inferred. These count as changed only if they did both ways.
  bool must_change_per_second = false;
};

struct Change {
  double before = 0;
  double after = 0;
  double detectable = 0;  // The least difference that counts. May be infinite.
  bool is_real = false;

  double difference() const { return after - before; }
};

class Comparison {
 public:
  // Throws Error if a view covers no time. The views must outlive it.
  explicit Comparison(const Both<const analysis::View*>& views);

  const analysis::View& view(std::size_t side) const { return *views_[side]; }
  analysis::Metric metric() const { return views_[kAfter]->options().metric; }
  Unit unit() const { return unit_; }
  double seconds(std::size_t side) const { return total(seconds_[side]); }
  std::size_t steps(std::size_t side) const { return steps_[side]; }
  const std::vector<Lane>& lanes() const { return lanes_; }
  const std::vector<Part>& parts() const { return parts_; }
  const Identity& identity(std::size_t side, profile::FrameId frame) const {
    return identities_[side][frame];
  }

  Measure measure(std::span<const Part* const> parts) const;
  // Whether it is large enough to change at all, and so is one of the tests.
  bool can_change(const Measure& measure) const;
  Change judge(const Measure& measure, std::size_t tests) const;

  // The nanoseconds that a lane takes for one unit of work.
  Change duration(const Lane& lane) const;

 private:
  void add_parts(std::size_t side, const Blocks& blocks, const Steps& steps);
  void find_pace(std::uint32_t index);
  Both<Estimate> estimate(const Both<Series>& amounts, const Lane& lane,
                          const Both<Series>& work) const;
  Change judge(const Both<Estimate>& estimates, double least,
               std::size_t tests) const;

  Both<const analysis::View*> views_;
  Both<std::vector<Identity>> identities_;
  Unit unit_ = Unit::kSecond;
  Both<Series> seconds_;
  Both<std::size_t> steps_ = {};
  Both<double> tick_ns_ = {};
  std::vector<Lane> lanes_;
  std::vector<Part> parts_;
  double least_per_unit_ = 0;
  double least_per_second_ = 0;
};

}  // namespace gpuprof::diff
