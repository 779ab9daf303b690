#include "lib/report/text/diagnosis.h"

#include "lib/base/text.h"
#include "lib/report/findings/findings.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

constexpr std::size_t kWidth = 100;
constexpr std::size_t kFindingsListed = 12;
constexpr std::size_t kProcessesListed = 4;
constexpr std::size_t kExcessesListed = 3;

template <typename T>
std::span<const T> first(const std::vector<T>& items, std::size_t most) {
  return std::span(items).first(std::min(items.size(), most));
}

void print_one(const analysis::View& view, const analysis::Steps& found,
               Output& output) {
  const std::vector<analysis::Step>& steps = found.steps;
  const std::string owner =
      short_name(view.process_of(view.profile().threads[found.thread]));
  if (found.too_short) {
    return output.print("Steps of {}: too short to count by sampling.\n",
                        owner);
  }
  const auto [fastest, slowest] =
      std::ranges::minmax(steps, {}, &analysis::Step::duration);
  output.print("Steps of {}: {}, median {}, from {} to {}{}\n", owner,
               steps.size(), time_text(found.median),
               time_text(fastest.duration()), time_text(slowest.duration()),
               found.sampled ? ", as sampled" : "");
  const auto slow = std::ranges::count(steps, true, &analysis::Step::slow);
  if (slow == 0) return;
  output.print("  {} slow, the slowest {:.2f} s in{}\n", slow,
               to_seconds(slowest.start),
               found.excess.empty() ? "" : "; a slow step has more of:");
  for (const analysis::Share& share : first(found.excess, kExcessesListed)) {
    output.print("  {:>8}  {}\n", "+" + time_text(share.time), describe(share));
  }
}

}  // namespace

std::string describe(const analysis::Share& share) {
  return share.place == nullptr
             ? std::string(phrase_of(share.cause))
             : fmt::format("{:<27} {}", phrase_of(share.cause),
                           describe(*share.place));
}

void print_findings(const analysis::View& view,
                    const analysis::Diagnosis& diagnosis, Output& output) {
  const auto findings = first(diagnosis.findings, kFindingsListed);
  if (findings.empty()) return;
  output.write("\n");
  std::size_t indent = 0;
  for (const analysis::Finding& finding : findings) {
    indent = std::max(indent, finding.kind().name.size() + 1);
  }
  for (const analysis::Finding& finding : findings) {
    const std::string text = printable(
        (view.profile().processes.size() > 1 && !finding.kind().compares_ranks
             ? short_name(*finding.process) + ": "
             : "") +
        text_of(finding));
    std::string line = fmt::format("{:<{}}", finding.kind().name, indent);
    for (const std::string_view word : split(text, " ")) {
      if (line.size() + word.size() >= kWidth && line.size() > indent) {
        output.print("{}\n", std::exchange(line, std::string(indent, ' ')));
      }
      line += fmt::format(" {}", word);
    }
    output.print("{}\n", line);
  }
  if (findings.size() < diagnosis.findings.size()) {
    output.print(
        "and {}; see `gpuprof report --json`.\n",
        counted(diagnosis.findings.size() - findings.size(), "more finding"));
  }
}

void print_withheld(const analysis::Diagnosis& diagnosis, Output& output) {
  if (!diagnosis.withheld.empty()) output.write("\n");
  for (const profile::Notice& notice :
       notices_of(first(diagnosis.withheld, kProcessesListed))) {
    output.print("Note: {}.\n  To get them, {}.\n", printable(notice.text),
                 notice.fix);
  }
  if (diagnosis.withheld.size() > kProcessesListed) {
    output.write("For the other processes, see `gpuprof report --json`.\n");
  }
}

void print_steps(const analysis::View& view,
                 const analysis::Diagnosis& diagnosis, Output& output) {
  std::vector<analysis::Steps> known = diagnosis.steps;
  std::erase_if(known, [](const analysis::Steps& found) {
    return found.steps.empty() && !found.too_short;
  });
  const std::string& function = view.options().step_function;
  const bool missed = known.empty() && !function.empty();
  if (missed || !known.empty() || !diagnosis.compiles.empty()) {
    output.write("\n");
  }
  if (missed) {
    output.print("Steps: no whole call of {} was seen.\n", printable(function));
  }
  for (const analysis::Steps& found : first(known, kProcessesListed)) {
    print_one(view, found, output);
  }
  for (const analysis::CompileTime& time :
       first(diagnosis.compiles, kProcessesListed)) {
    output.print("torch.compile in {}: {}; {}\n",
                 short_name(view.profile().processes[time.process]),
                 time_text(time.total), phases_text(time.phases));
  }
  if (std::max(known.size(), diagnosis.compiles.size()) > kProcessesListed) {
    output.write("For the other processes, see `gpuprof report --json`.\n");
  }
}

}  // namespace gpuprof::report
