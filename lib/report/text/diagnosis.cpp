#include "lib/report/text/diagnosis.h"

#include <fmt/format.h>

#include "lib/base/text.h"
#include "lib/profile/code/quote.h"
#include "lib/report/findings/findings.h"
#include "lib/report/text/width.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

constexpr std::size_t kFindingsListed = 12;

template <typename T>
std::span<const T> first(const std::vector<T>& items, std::size_t most) {
  return std::span(items).first(std::min(items.size(), most));
}

using Lines = std::vector<std::string>;

// `first_line` has what comes before the text, and so gives the indentation.
void wrap(std::string first_line, std::string_view text, Lines& lines) {
  const std::size_t indent = first_line.size();
  lines.push_back(std::move(first_line));
  for (const std::string_view word : split(text, " ")) {
    if (lines.back().size() + word.size() >= kProseWidth &&
        lines.back().size() > indent) {
      lines.emplace_back(indent, ' ');
    }
    lines.back() += fmt::format(" {}", word);
  }
}

// JSON has both, for scripts that look for a leak.
bool is_told_by_oom(const analysis::Finding& finding,
                    const analysis::Diagnosis& diagnosis) {
  return finding.is<analysis::Leak>() &&
         std::ranges::any_of(
             diagnosis.findings, [&](const analysis::Finding& other) {
               const auto* failure =
                   std::get_if<analysis::FailedAllocation>(&other.details);
               return failure != nullptr && failure->by_leak &&
                      other.place == finding.place &&
                      other.process == finding.process;
             });
}

}  // namespace

FindingText text_in(const analysis::View& view,
                    const analysis::Finding& finding) {
  const auto [cause, advice] = wording_of(finding);
  const bool names_process =
      view.profile().processes.size() > 1 && !finding.kind().compares_ranks &&
      !(finding.kind().names_process && !finding.process->rank);
  return {finding.kind().name,
          (names_process ? short_name(*finding.process) + ": " : "") + cause,
          finding.line(),
          quote(view.profile(), *finding.process, finding.place), advice};
}

Lines lines_of(const FindingText& finding, std::size_t indent) {
  Lines lines;
  wrap(fmt::format("{:<{}}", printable(finding.kind), indent),
       printable(finding.cause), lines);
  if (!finding.source.empty()) {
    lines.push_back(
        shortened(fmt::format("{:{}}   {} | {}", "", indent, finding.line,
                              printable(finding.source)),
                  kWidestLine));
  }
  if (!finding.advice.empty()) {
    wrap(std::string(indent, ' '), printable(finding.advice), lines);
  }
  return lines;
}

std::string describe(const analysis::Share& share) {
  return share.place == nullptr
             ? std::string(phrase_of(share.cause))
             : fmt::format("{:<27} {}", phrase_of(share.cause),
                           describe(*share.place));
}

void print_findings(const analysis::View& view,
                    const analysis::Diagnosis& diagnosis, Output& output,
                    std::size_t most_lines) {
  std::vector<analysis::Finding> all = diagnosis.findings;
  std::erase_if(all, [&](const analysis::Finding& finding) {
    return is_told_by_oom(finding, diagnosis);
  });
  const auto findings = first(all, kFindingsListed);
  std::size_t indent = 0;
  for (const analysis::Finding& finding : findings) {
    indent = std::max(indent, finding.kind().name.size() + 1);
  }
  std::size_t shown = 0;
  std::size_t printed = 0;
  for (const analysis::Finding& finding : findings) {
    const Lines lines = lines_of(text_in(view, finding), indent);
    printed += lines.size() + 1;
    if (shown > 0 && printed > most_lines) break;
    output.print("\n{}\n", fmt::join(lines, "\n"));
    ++shown;
  }
  if (shown < all.size()) {
    output.print("and {}; see `gpuprof report --{}`.\n",
                 counted(all.size() - shown, "more finding"),
                 shown < findings.size() ? "verbose" : "json");
  }
}

void print_withheld(const analysis::Diagnosis& diagnosis, std::size_t most,
                    Output& output) {
  if (!diagnosis.withheld.empty()) output.write("\n");
  for (const profile::Notice& notice :
       notices_of(first(diagnosis.withheld, most))) {
    Lines lines;
    wrap("Note:", printable(notice.text) + ".", lines);
    output.print("{}\n      To learn more, {}.\n", fmt::join(lines, "\n"),
                 notice.fix);
  }
  if (diagnosis.withheld.size() > most) {
    output.print("and {}; see `gpuprof report --json`.\n",
                 counted(diagnosis.withheld.size() - most, "more note"));
  }
}

}  // namespace gpuprof::report
