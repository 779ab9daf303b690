#include "lib/report/text/summary/step_summary.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

#include "lib/base/text.h"
#include "lib/report/text/diagnosis.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/steps.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::LoopPhases;
using analysis::Phase;
using analysis::Steps;

constexpr std::size_t kExcessesListed = 3;

struct ProcessLoop {
  const Steps* steps = nullptr;
  const LoopPhases* phases = nullptr;
};

void print_step_times(const std::string& owner, const Steps& found,
                      Output& output) {
  if (found.steps.empty()) {
    return output.print("Steps of {}: {}\n", owner, why_no_steps(found));
  }
  const auto [fastest, slowest] =
      std::ranges::minmax(found.steps, {}, &analysis::Step::duration);
  output.print("Steps of {}: {}, median {}, from {} to {}{}\n", owner,
               found.steps.size(), time_text(found.median),
               time_text(fastest.duration()), time_text(slowest.duration()),
               found.sampled ? ", as sampled" : "");
}

void print_slow_steps(const Steps& found, bool has_stall, Output& output) {
  const auto slow =
      std::ranges::count(found.steps, true, &analysis::Step::slow);
  if (slow == 0) return;
  // An average would spread a stall over the steps that had none.
  const std::size_t listed =
      has_stall ? 0 : std::min(found.excess.size(), kExcessesListed);
  output.print(
      "  {} slow, the slowest {:.2f} s in{}\n", slow,
      to_seconds(
          std::ranges::max(found.steps, {}, &analysis::Step::duration).start),
      listed == 0 ? "" : "; a slow step has more of:");
  for (const analysis::Share& share : std::span(found.excess).first(listed)) {
    output.print("  {:>8}  {}\n", "+" + time_text(share.time), describe(share));
  }
}

// Zero unless the steps cover most of the loop's time.
Nanos mean_step(const ProcessLoop& loop) {
  if (loop.steps == nullptr || loop.steps->steps.empty()) return 0;
  const std::vector<analysis::Step>& steps = loop.steps->steps;
  const Nanos total =
      std::transform_reduce(steps.begin(), steps.end(), Nanos{0}, std::plus(),
                            std::mem_fn(&analysis::Step::duration));
  return total < loop.phases->whole / 3 * 2 ? 0 : total / std::ssize(steps);
}

void print_phases(const ProcessLoop& loop, Output& output) {
  std::vector<Phase> order = {Phase::kData,       Phase::kForward,
                              Phase::kBackward,   Phase::kOptimizer,
                              Phase::kCheckpoint, Phase::kEvaluation,
                              Phase::kLogging,    Phase::kOther};
  const LoopPhases& phases = *loop.phases;
  std::erase_if(order, [&](Phase phase) {
    return phases[phase].time <= phases.whole / 100;
  });
  std::ranges::stable_sort(order, std::greater(),
                           [&](Phase phase) { return phases[phase].time; });
  const Nanos step = mean_step(loop);
  for (const Phase phase : order) {
    const analysis::PhaseTime& time = phases[phase];
    const double share = to_seconds(time.time) / to_seconds(phases.whole);
    const profile::Frame* line = analysis::largest(time.places).first;
    const std::string text = fmt::format(
        "    {:<10}{:>6}{}  {}", analysis::name_of(phase),
        percent(time.time, phases.whole),
        step == 0
            ? ""
            : fmt::format(" {:>8}", time_text(static_cast<Nanos>(
                                        share * static_cast<double>(step)))),
        line != nullptr && line->traits.is_own ? describe(*line) : "");
    output.print("{}\n", text.substr(0, text.find_last_not_of(' ') + 1));
  }
}

// By process, those with a finding first.
std::vector<std::pair<std::size_t, ProcessLoop>> loops_of(
    const analysis::View& view, const analysis::Diagnosis& diagnosis) {
  const profile::Profile& profile = view.profile();
  std::map<std::size_t, ProcessLoop> by_process;
  for (const Steps& steps : diagnosis.steps) {
    if (!steps.steps.empty() || !why_no_steps(steps).empty()) {
      by_process[profile.threads[steps.thread].process].steps = &steps;
    }
  }
  for (const LoopPhases& phases : diagnosis.loops) {
    by_process[profile.threads[phases.thread].process].phases = &phases;
  }
  std::vector<std::pair<std::size_t, ProcessLoop>> loops(by_process.begin(),
                                                         by_process.end());
  std::stable_partition(loops.begin(), loops.end(), [&](const auto& loop) {
    return !diagnosis.findings.empty() &&
           diagnosis.findings.front().process == &profile.processes[loop.first];
  });
  return loops;
}

}  // namespace

void add_steps(const analysis::View& view, const analysis::Diagnosis& diagnosis,
               bool verbose, Screen& screen) {
  const std::size_t most = verbose ? 4 : 1;
  const auto loops = loops_of(view, diagnosis);
  const std::string& function = view.options().step_function;
  if (!function.empty() && std::ranges::none_of(loops, [](const auto& loop) {
        return loop.second.steps != nullptr;
      })) {
    screen.add(Importance::kBreakdown, 2, [&](Output& output) {
      output.print("\nSteps: no whole call of {} was seen.\n",
                   printable(function));
    });
  }
  for (const auto& entry :
       std::span(loops).first(std::min(loops.size(), most))) {
    const profile::Process& process = view.profile().processes[entry.first];
    const ProcessLoop& loop = entry.second;
    screen.add(Importance::kBreakdown, 5, [&](Output& output) {
      output.write("\n");
      if (loop.steps != nullptr) {
        print_step_times(short_name(process), *loop.steps, output);
      } else {
        output.print("Phases of {}:\n", short_name(process));
      }
      if (loop.phases != nullptr) print_phases(loop, output);
    });
    if (loop.steps == nullptr) continue;
    screen.add(Importance::kContext, 2, [&](Output& output) {
      print_slow_steps(
          *loop.steps,
          std::ranges::any_of(diagnosis.findings,
                              [&](const analysis::Finding& finding) {
                                return finding.is<analysis::Stall>() &&
                                       finding.process == &process;
                              }),
          output);
    });
  }
  screen.add(Importance::kContext, 1, [&](Output& output) {
    if (loops.empty() && !diagnosis.compiles.empty()) output.write("\n");
    for (const analysis::CompileTime& time :
         std::span(diagnosis.compiles)
             .first(std::min(diagnosis.compiles.size(), most))) {
      output.print("torch.compile in {}: {}; {}\n",
                   short_name(view.profile().processes[time.process]),
                   time_text(time.total), phases_text(time.phases));
    }
    if (verbose && std::max(loops.size(), diagnosis.compiles.size()) > most) {
      output.write("For the other processes, see `gpuprof report --json`.\n");
    }
  });
}

}  // namespace gpuprof::report
