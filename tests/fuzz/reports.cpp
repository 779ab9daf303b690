#include "tests/fuzz/reports.h"

#include <algorithm>
#include <array>

#include "lib/analysis/diagnosis.h"
#include "lib/analysis/query/rows.h"
#include "lib/profile/open.h"
#include "lib/profile/time_limits.h"
#include "lib/report/export/writers.h"
#include "lib/report/json/json.h"
#include "lib/report/text/stack_dump.h"
#include "lib/report/text/summary/summary.h"
#include "lib/report/text/text_report.h"
#include "lib/report/viewer/html.h"
#include "tests/fuzz/target.h"

namespace gpuprof::fuzz {
namespace {

using analysis::Grouping;
using analysis::Metric;
using analysis::View;
using Writer = void (*)(const View&, report::Output&);

template <auto write>
void exported(const View& view, report::Output& output) {
  write(view, {}, output);
}

constexpr auto kWriters = std::to_array<Writer>({
    [](const View& view, report::Output& output) {
      for (const bool verbose : {false, true}) {
        report::print_summary(view, verbose, output);
      }
    },
    [](const analysis::View& view, report::Output& output) {
      report::print_dump(view, {}, output);
    },
    report::print_dump_json,
    [](const View& view, report::Output& output) {
      report::print_report_json(view, {Grouping::kKernel}, output);
    },
    [](const View& view, report::Output& output) {
      for (const auto by :
           {Grouping::kLine, Grouping::kOperator, Grouping::kThread,
            Grouping::kRank, Grouping::kPhase, Grouping::kTree}) {
        report::print_table(view, {.grouping = by, .with_idle_threads = false},
                            output);
      }
    },
    [](const View& view, report::Output& output) {
      report::check_memory_snapshot(view);
      report::write_memory_snapshot(view, {}, output);
    },
    exported<report::write_chrome>,
    exported<report::write_folded>,
    exported<report::write_html>,
    exported<report::write_otlp>,
    exported<report::write_pprof>,
    exported<report::write_speedscope>,
    exported<report::write_svg>,
});

constexpr std::array kMetrics = {Metric::kWall, Metric::kSamples, Metric::kCpu,
                                 Metric::kGil,  Metric::kGpu,     Metric::kApi,
                                 Metric::kNvtx, Metric::kAlloc,   Metric::kLive,
                                 Metric::kPeak};

// What timeline.h and time_limits.h promise.
void check_timeline(const profile::Profile& profile) {
  FUZZ_REQUIRE(profile.timeline.spans.size() == profile.threads.size());
  for (const std::vector<profile::Span>& spans : profile.timeline.spans) {
    Nanos last = 0;
    for (const profile::Span& span : spans) {
      FUZZ_REQUIRE(last <= span.start && span.start < span.end);
      FUZZ_REQUIRE(span.end <= profile::kLongestTime);
      last = span.end;
    }
  }
  for (const profile::Capture& capture : profile.captures) {
    FUZZ_REQUIRE(std::ranges::is_sorted(capture.ticks));
  }
}

void check_analysis(const profile::Profile& profile) {
  const View view(profile, {});
  for (const auto by : {Grouping::kFunction, Grouping::kLine, Grouping::kStack,
                        Grouping::kThread}) {
    std::uint64_t self = 0;
    for (const analysis::Row& row : group(view, view.samples(), by)) {
      self += row.self;
    }
    FUZZ_REQUIRE(self == sum(view.samples()));
  }
  diagnose(view);
}

void write_report(const profile::Profile& profile, Metric metric,
                  Writer write) {
  // An output may say that the profile lacks what it needs.
  verdict_of([&] {
    analysis::ViewOptions options;
    options.metric = metric;
    report::Output output("/dev/null");
    write(View(profile, options), output);
    output.flush();
  });
}

}  // namespace

profile::Profile open_as_file(std::string_view bytes) {
  return profile::open_files({InputFile(bytes).path()},
                             {.memory_events = true, .timeline = true});
}

std::uint64_t count_samples(const profile::Profile& profile) {
  std::uint64_t samples = 0;
  for (const profile::Cell& cell : profile.cells) samples += cell.samples;
  return samples;
}

void check_and_report(const profile::Profile& profile, std::string_view input) {
  check_timeline(profile);
  check_analysis(profile);
  if (is_replay()) {
    for (const Metric metric : kMetrics) {
      for (const Writer write : kWriters) write_report(profile, metric, write);
    }
    return;
  }
  Random random(std::hash<std::string_view>()(input));
  const Metric metric = kMetrics[random() % kMetrics.size()];
  write_report(profile, metric, kWriters[random() % kWriters.size()]);
}

}  // namespace gpuprof::fuzz
