#include <fmt/format.h>

#include <algorithm>

#include "cli/top/heading.h"
#include "cli/top/pages.h"
#include "cli/top/screen.h"
#include "cli/top/show.h"
#include "lib/base/text.h"
#include "lib/report/words/words.h"

namespace gpuprof::top {
namespace {

using analysis::Metric;

// How soon a signal or a new size is noticed.
constexpr Nanos kPollPeriod = 100 * kMillisecond;
constexpr std::size_t kMaxWrappedLines = 3;

constexpr std::string_view kKeys =
    "q quit  ? help  1-5 view  m metric  s sort  i idle threads  space pause";

constexpr auto kHelp = std::to_array<std::string_view>({
    "1-5, Tab, Left, Right  Choose the view",
    "Up, Down, PgUp, PgDn   Scroll",
    "m                      The next metric: wall, cpu, gil, and any of gpu,",
    "                       api and nvtx that has events",
    "s                      Sort by self or by total",
    "i                      Count or leave out the threads that only waited",
    "Space, p               Pause the display; sampling goes on",
    "?, h                   Show or hide this help, with every warning",
    "q, Ctrl-C              Quit; the job goes on",
    "",
    "100% is one thread or one GPU stream, busy all the time. SELF is the time",
    "in the row itself, and TOTAL adds what it called. In the view of lines,",
    "time in installed packages is the SELF of your line that called them.",
});

Line warning_line(const profile::Notice& notice) {
  return {
      printable(fmt::format("warning: {}{}{}", notice.text,
                            notice.fix.empty() ? "" : "; fix: ", notice.fix)),
      Line::Style::kWarning};
}

// What is on the screen, and what the keys do to it.
class Display {
 public:
  explicit Display(analysis::ViewOptions options)
      : options_(std::move(options)) {}

  bool is_paused() const { return paused_; }

  void show(profile::Profile profile) {
    profile_.emplace(std::move(profile));
    heading_.clear();
    tabulate();
  }

  void press(int key);
  Lines layout(Screen::Size size);

 private:
  void tabulate();
  void choose_next_metric();
  Line menu() const;

  analysis::ViewOptions options_;
  TableOptions table_options_;
  std::size_t page_ = 0;
  bool paused_ = false;
  bool helping_ = false;
  std::ptrdiff_t first_row_ = 0;
  std::ptrdiff_t visible_rows_ = 1;

  std::optional<profile::Profile> profile_;
  Lines heading_;
  Table table_;
};

void Display::tabulate() {
  try {
    const analysis::View view(*profile_, view_for(kPages[page_], options_));
    if (heading_.empty()) heading_ = heading_of(view);
    table_ = table_of(view, kPages[page_], table_options_);
  } catch (const Error& error) {
    // The threads that the filters chose have ended, and others may come.
    table_ = {{}, {}, printable(error.cause())};
  }
}

void Display::choose_next_metric() {
  constexpr std::array kMetrics = {Metric::kWall, Metric::kCpu, Metric::kGil,
                                   Metric::kGpu,  Metric::kApi, Metric::kNvtx};
  const auto* next = std::ranges::find_if(kMetrics, [this](Metric metric) {
    const auto source = source_of(metric);
    return metric > options_.metric &&
           (!source || std::ranges::count(profile_->event_types, *source,
                                          &profile::EventType::source) > 0);
  });
  options_.metric = next == kMetrics.end() ? Metric::kWall : *next;
}

void Display::press(int key) {
  if (key == kUp || key == kDown) {
    first_row_ += key == kUp ? -1 : 1;
    return;
  }
  if (key == kPageUp || key == kPageDown) {
    first_row_ += key == kPageUp ? -visible_rows_ : visible_rows_;
    return;
  }
  if (key == ' ' || key == 'p') {
    paused_ = !paused_;
    return;
  }
  if (key >= '1' && key < '1' + std::ssize(kPages)) {
    page_ = key - '1';
  } else if (key == '\t' || key == kRight || key == kLeft) {
    page_ = (page_ + (key == kLeft ? kPages.size() - 1 : 1)) % kPages.size();
  } else if (key == 'm') {
    choose_next_metric();
  } else if (key == 's') {
    table_options_.by_total = !table_options_.by_total;
  } else if (key == 'i') {
    table_options_.parked_threads = !table_options_.parked_threads;
  } else if (key != '?' && key != 'h' && key != kHome && key != '\x1b') {
    return;
  }
  helping_ = (key == '?' || key == 'h') && !helping_;
  first_row_ = 0;
  tabulate();
}

Line Display::menu() const {
  std::string text;
  for (std::size_t page = 0; page < kPages.size(); ++page) {
    text += fmt::format(fmt::runtime(page == page_ ? "[{} {}]" : " {} {} "),
                        page + 1, kPages[page].name);
  }
  if (kPages[page_].grouping != analysis::Grouping::kThread) {
    text += fmt::format("  {}, by {}{}",
                        name_of(view_for(kPages[page_], options_).metric),
                        table_options_.by_total ? "total" : "self",
                        table_options_.parked_threads ? " +idle" : "");
  }
  return {text, Line::Style::kStrong};
}

Lines Display::layout(Screen::Size size) {
  const auto add_wrapped = [size](const Line& line, Lines& to) {
    // The last line that a text may take is cut, not broken.
    const std::size_t most =
        line.style == Line::Style::kStrong ? 1 : kMaxWrappedLines;
    std::ranges::move(wrapped(line, size.columns, most),
                      std::back_inserter(to));
  };
  const std::vector<profile::Notice>& notices = profile_->notices;
  Lines lines;
  Lines body = table_.rows.empty() ? Lines{{table_.if_empty}} : table_.rows;
  if (helping_) {
    body.clear();
    for (const std::string_view text : kHelp) {
      body.push_back({std::string(text)});
    }
    body.emplace_back();
    for (const auto& notice : notices) add_wrapped(warning_line(notice), body);
  } else {
    for (const Line& line : heading_) add_wrapped(line, lines);
    if (!notices.empty()) add_wrapped(warning_line(notices.back()), lines);
    if (notices.size() > 1) {
      lines.push_back({fmt::format(
          "  and {}; press ?",
          report::counted(notices.size() - 1, "earlier warning"))});
    }
    lines.emplace_back();
    lines.resize(std::min(lines.size(), size.rows / 2));
    lines.push_back(menu());
  }
  lines.push_back(helping_ ? Line{"Help", Line::Style::kBar} : table_.titles);

  visible_rows_ = std::max<std::ptrdiff_t>(
      1, static_cast<std::ptrdiff_t>(size.rows) - std::ssize(lines) - 1);
  first_row_ = std::max<std::ptrdiff_t>(
      0, std::min(first_row_, std::ssize(body) - visible_rows_));
  body.resize(first_row_ + visible_rows_);
  lines.insert(lines.end(), body.begin() + first_row_, body.end());
  lines.push_back({fmt::format("{}{}", paused_ ? "PAUSED  " : "", kKeys),
                   Line::Style::kBar});
  return lines;
}

// Returns whether the capture ended by itself.
bool follow(Feed& feed, Display& display, const ShowOptions& options) {
  const Nanos interval = options.interval;
  Screen screen;
  for (Nanos due = now() + interval; !feed.was_stopped();) {
    if (feed.has_ended()) return true;
    if (now() >= due && !display.is_paused() && feed.has_update()) {
      display.show(feed.take(options.view.loading()));
      due = std::max(due + interval, now());
    }
    screen.draw(display.layout(screen.size()));
    const std::optional<int> key = screen.await_key(kPollPeriod);
    if (!key) continue;
    if (*key == 'q' || *key == kHangUp) break;
    display.press(*key);
  }
  return false;
}

}  // namespace

void show_on_screen(Feed& feed, const ShowOptions& options) {
  if (!feed.wait_for_update(now())) return;
  profile::Profile first = feed.take(options.view.loading());
  static_cast<void>(analysis::View(first, options.view));
  Display display(options.view);
  display.show(std::move(first));
  const bool ended = follow(feed, display, options);
  const profile::Profile last = feed.take(options.view.loading());
  // The screen has gone, and with it what the job did last.
  if (ended) print_frame(last, options.view);
  report::print_warnings(last.notices);
}

}  // namespace gpuprof::top
