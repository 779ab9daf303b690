#include "lib/report/diff.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"
#include "lib/report/words/words.h"

namespace gpuprof::diff {
namespace {

using report::counted;
using report::Output;

std::string time_text(double nanoseconds) {
  for (const auto& [size, name] :
       {std::pair(kSecond * 10, "s"), {kMillisecond, "ms"}, {0, "µs"}}) {
    if (nanoseconds < static_cast<double>(size)) continue;
    const double value =
        nanoseconds / (size > kSecond ? kSecond : std::max(size, kMicrosecond));
    return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : value < 100, name);
  }
  return "0";
}

void print_captures(const Result& result, Output& output) {
  const Comparison& comparison = result.comparison;
  for (const std::size_t side : {kBefore, kAfter}) {
    const profile::Profile& profile = comparison.view(side).profile();
    output.print("{:<7} {}: ", side == kBefore ? "Before:" : "After:",
                 printable(result.files[side]));
    if (comparison.unit() == Unit::kStep) {
      output.print("{} in ", counted(comparison.steps(side), "whole step"));
    }
    if (comparison.unit() != Unit::kNone) {
      output.print("{:.1f} s", comparison.seconds(side));
      if (profile.rate_hz > 0) {
        output.print(" at {}", report::rate_text(profile));
      }
      output.write(", ");
    }
    output.print("{}\n",
                 counted(profile.processes.size(), "process", "processes"));
  }
}

void print_unit(const Comparison& comparison, Output& output) {
  const std::string_view what =
      is_of_memory(comparison.metric()) ? "bytes" : "time";
  output.print("Metric: {}, ", name_of(comparison.metric()));
  if (comparison.unit() == Unit::kNone) {
    return output.write(
        "in bytes. Each is of one moment, so no noise can be judged.\n");
  }
  output.print("as {}{}{}.\n", what, unit_text(comparison),
               comparison.unit() == Unit::kWork
                   ? ", which is what took a second before"
                   : "");
}

void print_durations(const Comparison& comparison, Output& output) {
  const std::vector<Lane>& lanes = comparison.lanes();
  for (const Lane& lane : lanes) {
    const bool of_steps = comparison.unit() == Unit::kStep;
    if (of_steps ? &lane != &lanes.front() : lane.pace_lines == 0) continue;
    const Change change = comparison.duration(lane);
    std::string verdict = relative_text(change);
    if (!change.is_real) {
      verdict = std::isinf(change.detectable)
                    ? "too few to judge"
                    : fmt::format("within the noise of {}",
                                  time_text(change.detectable));
    }
    if (of_steps) {
      output.print("\nA step took {} and now takes {}: {}.\n",
                   time_text(change.before), time_text(change.after), verdict);
      continue;
    }
    output.print("\nThat work now takes {}{}: {}.\nAssumed unchanged: {}.\n",
                 time_text(change.after),
                 lane.name.empty() ? "" : " in " + printable(lane.name),
                 verdict,
                 (lane.name.empty() ? "the number of events from " : "") +
                     counted(lane.pace_lines, "line",
                             "lines that kept their proportions"));
  }
}

std::string name_text(const Row& row) {
  std::string text = report::describe(row.frame());
  const auto& [before, after] = row.frames;
  if (before && after && before->line != after->line) {
    text += fmt::format(", was line {}", before->line);
  }
  if (before && after && after->kind == profile::Frame::Kind::kModule &&
      before->qualified_name != after->qualified_name) {
    text += ", was " + printable(before->qualified_name);
  }
  const auto& [had, has] = row.measure.events;
  if (had > 0 && has > 0 && std::abs(has / had - 1) > 0.05) {
    text += fmt::format("; {:.4g} events, were {:.4g}", has, had);
  }
  return text;
}

void print_changes(const Comparison& comparison, std::span<const Row> rows,
                   Output& output) {
  constexpr std::string_view kColumns = "{:>10} {:>10} {:>11} {:>6} {:>10}{}\n";
  output.write("\n");
  output.print(kColumns, "BEFORE", "AFTER", "CHANGE", "", "NOISE", "");
  for (const Row& row : rows) {
    const Change& change = row.change;
    output.print(kColumns, amount_text(comparison, change.before),
                 amount_text(comparison, change.after),
                 (change.difference() < 0 ? "-" : "+") +
                     amount_text(comparison, std::abs(change.difference())),
                 relative_text(change),
                 amount_text(comparison, change.detectable),
                 "  " + name_text(row));
  }
}

void print_unchanged(const Comparison& comparison, std::span<const Row> rows,
                     bool are_all, Output& output) {
  const auto detectable = [](const Row& row) { return row.change.detectable; };
  const Row& clearest = *std::ranges::min_element(rows, {}, detectable);
  const Row& vaguest = *std::ranges::max_element(rows, {}, detectable);
  if (std::isinf(detectable(clearest))) {
    return output.write(
        "\nThe captures are too short to tell a change from noise.\n");
  }
  output.print("\nNo change beyond noise in {}{}.\n",
               are_all ? "" : "the other ", counted(rows.size(), "row"));
  output.print("The smallest change that could have been seen is {}{}",
               amount_text(comparison, detectable(clearest)),
               unit_text(comparison));
  if (detectable(vaguest) > detectable(clearest)) {
    output.print(";\nin the noisiest row it is {}, of {}: {}",
                 amount_text(comparison, detectable(vaguest)),
                 amount_text(comparison, vaguest.change.before),
                 report::describe(vaguest.frame()));
  }
  output.write(".\n");
}

}  // namespace

std::string amount_text(const Comparison& comparison, double amount) {
  if (amount == 0) return "0";
  return is_of_memory(comparison.metric()) ? bytes_text(std::llround(amount))
                                           : time_text(amount);
}

std::string_view unit_text(const Comparison& comparison) {
  constexpr std::array kTexts = {" a step", " for equal work", " a second", ""};
  return kTexts[static_cast<std::size_t>(comparison.unit())];
}

std::string relative_text(const Change& change) {
  if (change.before == 0) return "new";
  if (change.after == 0) return "gone";
  const double factor = change.after / change.before;
  return factor >= 10 ? fmt::format("{:.0f}x", factor)
                      : fmt::format("{:+.0f}%", 100 * (factor - 1));
}

void print_text(const Result& result, std::size_t limit, Output& output) {
  const Comparison& comparison = result.comparison;
  print_captures(result, output);
  print_unit(comparison, output);
  print_durations(comparison, output);

  const std::span<const Row> rows = result.rows;
  const std::size_t changed = std::ranges::count_if(
      rows, [](const Row& row) { return row.change.is_real; });
  const std::size_t listed = limit == 0 ? changed : std::min(limit, changed);
  if (listed > 0) print_changes(comparison, rows.first(listed), output);
  if (listed < changed) {
    output.print("and {}; --limit 0 shows all.\n",
                 counted(changed - listed, "smaller change"));
  }
  if (changed > 0 &&
      std::ranges::any_of(comparison.lanes(), &Lane::pace_is_ambiguous)) {
    output.write(
        "\nA row may have grown only because another shrank: nothing tells how "
        "much work\neach capture holds. Pass --step-function NAME to compare "
        "by the step.\n");
  }
  if (rows.empty()) {
    output.write("\nNeither capture has anything of this metric.\n");
  } else if (changed < rows.size()) {
    print_unchanged(comparison, rows.subspan(changed), changed == 0, output);
  }
}

}  // namespace gpuprof::diff
