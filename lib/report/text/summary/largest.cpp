#include "lib/report/text/summary/largest.h"

#include "lib/analysis/query/modules/module_rows.h"
#include "lib/analysis/query/threads.h"
#include "lib/base/text.h"
#include "lib/profile/code/quote.h"
#include "lib/report/text/width.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {

using analysis::Grouping;
using analysis::Row;

void print_largest(const analysis::View& view,
                   std::span<const analysis::Sample> samples,
                   const LargestRows& rows, Output& output) {
  // Less than this of a line of source tells nothing.
  constexpr std::size_t kShortestQuote = 20;
  const std::uint64_t total = sum(samples);
  const bool in_bytes = is_of_memory(view.options().metric);
  std::size_t printed = 0;
  for (const Row& row : group(view, samples, rows.grouping)) {
    if (printed == rows.count || row.self == 0 || row.self < total / 100) break;
    if (rows.grouping != Grouping::kOwnLine &&
        row.frame.kind == profile::Frame::Kind::kMarker) {
      continue;
    }
    std::string line =
        fmt::format("    {:<10}{:>{}}  {}", printed++ == 0 ? rows.title : "",
                    in_bytes ? bytes_text(row.self) : percent(row.self, total),
                    in_bytes ? 10 : 6, describe(row.frame));
    const std::string_view source =
        row.frame.traits.is_own && rows.grouping == Grouping::kOwnLine
            ? quote(view.profile(), view.process_of(*samples.front().thread),
                    &row.frame)
            : "";
    if (!source.empty() && line.size() + kShortestQuote < kWidestLine) {
      line = shortened(fmt::format("{}  | {}", line, printable(source)),
                       kWidestLine);
    }
    output.print("{}\n", line);
  }
}

void print_largest_modules(const analysis::View& view,
                           std::span<const profile::Thread* const> threads,
                           std::size_t count, Output& output) {
  if (!analysis::has_modules(view.profile().stacks)) return;
  analysis::ViewOptions options = view.options();
  options.modules = true;
  const analysis::View detailed(view.profile(), options);
  const analysis::ThreadSet chosen(threads.begin(), threads.end());
  const std::vector<analysis::Sample> samples =
      samples_of_threads(detailed, [&](const profile::Thread* thread) {
        return chosen.empty() || chosen.contains(thread);
      });
  const std::uint64_t total = sum(samples);
  std::size_t printed = 0;
  for (const Row& row : largest_modules(detailed, samples)) {
    if (printed == count || row.total <= total / 50) break;
    output.print("    {:<10}{:>6}  {}{}\n", printed++ == 0 ? "modules" : "",
                 percent(row.total, total), describe(row.frame),
                 row.passes && row.passes->is_tied ? "" : ", forward");
  }
}

void print_libraries(const analysis::View& view,
                     std::span<const analysis::Sample> samples,
                     std::size_t count, Output& output) {
  const std::uint64_t total = sum(samples);
  const Row top = group(view, samples, Grouping::kOwnLine).front();
  if (top.self < total / 4 * 3 || !top.frame.traits.is_own) return;
  std::size_t printed = 0;
  for (const Row& row : group(view, samples, Grouping::kLine)) {
    if (printed == count || row.self <= total / 20) break;
    if (row.frame.kind == profile::Frame::Kind::kPython &&
        !row.frame.traits.is_own) {
      output.print("    {:<10}{:>6}  {}\n", printed++ == 0 ? "libraries" : "",
                   percent(row.self, total), describe(row.frame));
    }
  }
}

}  // namespace gpuprof::report
