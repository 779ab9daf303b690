#include <algorithm>

#include "cli/top/heading.h"
#include "cli/top/pages.h"
#include "cli/top/show.h"
#include "lib/base/text.h"
#include "lib/report/output.h"
#include "lib/report/words/words.h"

namespace gpuprof::top {
namespace {

constexpr std::size_t kRows = 8;

std::string frame_text(const analysis::View& chosen) {
  std::string text;
  const auto add = [&text](const Line& line) { text += line.text + "\n"; };
  std::ranges::for_each(heading_of(chosen), add);
  for (const Page& page : kPages) {
    const analysis::ViewOptions options = view_for(page, chosen.options());
    std::optional<analysis::View> other;
    if (options.metric != chosen.options().metric) {
      other.emplace(chosen.profile(), options);
    }
    const Table table = table_of(other ? *other : chosen, page, {});
    if (table.rows.empty()) continue;
    add({fmt::format("\n{} ({})", table.titles.text, name_of(options.metric))});
    std::for_each_n(table.rows.begin(), std::min(table.rows.size(), kRows),
                    add);
  }
  return text;
}

}  // namespace

void print_frame(const profile::Profile& profile,
                 const analysis::ViewOptions& options) {
  std::string text;
  try {
    text = frame_text(analysis::View(profile, options));
  } catch (const Error& error) {
    // The threads that the filters chose have ended, and others may come.
    text = printable(error.cause()) + "\n";
  }
  report::Output output;
  output.write(text + "\n");
  output.flush();
}

void show_as_text(Feed& feed, const ShowOptions& options) {
  std::vector<profile::Notice> printed;
  Nanos due = now() + options.interval;
  for (bool first = true; feed.wait_for_update(due); first = false) {
    due = std::max(due + options.interval, now());
    const profile::Profile profile = feed.take(options.view.loading());
    for (const profile::Notice& notice : profile.notices) {
      if (std::ranges::count(printed, notice.text, &profile::Notice::text) ==
          0) {
        report::print_warnings({notice});
      }
    }
    printed = profile.notices;
    if (first) static_cast<void>(analysis::View(profile, options.view));
    print_frame(profile, options.view);
  }
}

}  // namespace gpuprof::top
