#include "lib/report/diff.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "cli/commands/commands.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/selection.h"
#include "lib/profile/open.h"
#include "lib/report/words/modules/warning.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

constexpr const char* kDiffGroupings =
    "function, line, module, op, kernel, stack, thread or rank";

struct DiffFlags {
  InputFlags input;
  TableFlags table;
  std::string output;

  void declare(FlagSet& set) {
    input.declare(set, "The capture from before, and the one from after");
    table.declare(set, input, kDiffGroupings);
    declare_output(set, "Also write a flame graph of the change, as SVG",
                   output);
  }
};

using analysis::Metric;
using diff::kAfter;
using diff::kBefore;
using profile::Frame;
using profile::Profile;

void check_usage(const DiffFlags& flags) {
  using analysis::Grouping;
  for (const Grouping only_of_report :
       {Grouping::kProcess, Grouping::kPhase, Grouping::kTree,
        Grouping::kCollective}) {
    if (flags.table.grouping != only_of_report) continue;
    throw Error(ErrorCode::kUsage, "diff has no such table",
                fmt::format("pass --by {}", kDiffGroupings));
  }
  if (flags.input.files.size() != 2) {
    throw Error(ErrorCode::kUsage,
                fmt::format("diff takes two files, and was given {}",
                            flags.input.files.size()),
                "name the capture from before, and then the one from after");
  }
  if (!flags.output.empty() && !flags.output.ends_with(".svg")) {
    throw Error(ErrorCode::kUsage, "the flame graph's name must end in .svg",
                "the table goes to the standard output");
  }
  for (const std::string& file : flags.input.files) {
    std::error_code ignored;
    if (std::filesystem::equivalent(file, flags.output, ignored)) {
      throw Error(ErrorCode::kUsage,
                  fmt::format("the flame graph would overwrite {}", file),
                  "pass -o with another name");
    }
  }
}

bool has_frames(const Profile& profile, Frame::Kind kind) {
  for (profile::FrameId id = 0; id < profile.stacks.frame_count(); ++id) {
    if (profile.stacks.frame(id).kind == kind) return true;
  }
  return false;
}

std::vector<profile::Notice> warnings_of(const std::string& file,
                                         const Profile& profile) {
  std::vector<profile::Notice> warnings = profile.notices;
  for (profile::Notice& notice : warnings) {
    if (notice.text.starts_with(file)) continue;
    notice.text = fmt::format("in {}, {}", file, notice.text);
  }
  const profile::Timing& timing = profile.timing;
  const std::uint64_t held_up = std::max(timing.late, timing.throttled);
  if (held_up > timing.ticks / 5) {
    warnings.push_back(
        {fmt::format("in {}, at least {} of the ticks were late or put off; if "
                     "the machine was busy, the job's times changed too",
                     file, report::percent(held_up, timing.ticks)),
         "capture on a quieter machine, or at a lower --rate"});
  }
  return warnings;
}

// Hides what only one capture recorded, since it would look like a change.
void make_comparable(const diff::Both<Profile>& profiles,
                     analysis::ViewOptions& options,
                     std::vector<profile::Notice>& warnings) {
  const auto& [before, after] = profiles;
  // Counts of samples depend on the rate, which may differ.
  if (options.metric == Metric::kSamples) options.metric = Metric::kWall;
  if (diff::is_trace(before) != diff::is_trace(after)) {
    warnings.push_back({"a PyTorch trace and a capture record different frames",
                        "compare their kernels, with --by kernel"});
  } else if (options.native && has_frames(before, Frame::Kind::kNative) !=
                                   has_frames(after, Frame::Kind::kNative)) {
    options.native = false;
    warnings.push_back(
        {"only one capture has native frames, so they are hidden",
         "take both with the same flags"});
  }
}

analysis::View view_of(const std::string& file, const Profile& profile,
                       const analysis::ViewOptions& options) {
  try {
    return {profile, options};
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("in {}, {}", file, error.cause()),
                error.fix());
  }
}

// Throws unless both recorded the metric. Otherwise every row would be new or
// gone.
void require_events(const diff::Both<const analysis::View*>& views,
                    const std::vector<std::string>& files) {
  for (const std::size_t side : {kBefore, kAfter}) {
    const analysis::View& view = *views[side];
    const Metric metric = view.options().metric;
    const bool recorded =
        is_of_memory(metric)
            ? std::ranges::count(view.profile().pools, view.pool_name(),
                                 &profile::MemoryPool::name) > 0
            : !source_of(metric) || !view.profile().events.empty();
    if (recorded) continue;
    throw Error(
        ErrorCode::kFailed,
        fmt::format("{} has nothing of the metric {}", files[side],
                    name_of(metric)),
        is_of_memory(metric)
            ? "capture with --memory, and name a pool that both have with "
              "--pool"
            : "events need the agent: capture with --inject, or use `gpuprof "
              "run`");
  }
}

// Throws unless both have modules. Backward counts only if both have tied it.
std::vector<diff::Row> module_changes(const diff::Comparison& comparison,
                                      const DiffFlags& flags,
                                      std::vector<profile::Notice>& warnings) {
  analysis::ModuleTreeOptions options{.folds_layers = flags.table.folds_layers};
  for (const std::size_t side : {kBefore, kAfter}) {
    const analysis::View& view = comparison.view(side);
    const auto notice = report::module_warning(view);
    if (!notice) continue;
    const std::string text =
        fmt::format("in {}, {}", flags.input.files[side], notice->text);
    if (!analysis::has_modules(view.stacks())) {
      throw Error(ErrorCode::kFailed, text, notice->fix);
    }
    if (std::exchange(options.ties_backward, false)) {
      warnings.push_back({text, notice->fix});
      report::print_warnings({warnings.back()});
    }
  }
  return compare_modules(comparison, options);
}

int diff_main(const DiffFlags& flags) {
  check_usage(flags);
  const std::vector<std::string>& files = flags.input.files;
  analysis::ViewOptions options = flags.input.view;
  const profile::LoadOptions loading =
      options.loading(options.metric == Metric::kAlloc);
  const diff::Both<Profile> profiles = {
      profile::open_files({files[kBefore]}, loading),
      profile::open_files({files[kAfter]}, loading)};
  for (const Profile& profile : profiles) {
    if (profile.is_of_snapshot_files()) options = flags.input.view_of(profile);
  }
  std::vector<profile::Notice> warnings;
  for (const std::size_t side : {kBefore, kAfter}) {
    std::ranges::move(warnings_of(files[side], profiles[side]),
                      std::back_inserter(warnings));
  }
  make_comparable(profiles, options, warnings);
  report::print_warnings(warnings);

  const analysis::View before =
      view_of(files[kBefore], profiles[kBefore], options);
  options.pool = before.pool_name();
  const analysis::View after =
      view_of(files[kAfter], profiles[kAfter], options);
  require_events({&before, &after}, files);

  const diff::Comparison comparison({&before, &after});
  const bool steps_expected =
      !options.step_function.empty() ||
      comparison.steps(kBefore) + comparison.steps(kAfter) > 0;
  if (steps_expected && comparison.unit() != diff::Unit::kStep &&
      comparison.unit() != diff::Unit::kNone) {
    warnings.push_back(
        {fmt::format("the captures have {} and {} whole steps, which are too "
                     "few to compare by the step",
                     comparison.steps(kBefore), comparison.steps(kAfter)),
         "capture for longer or at a higher --rate, or check --step-function"});
    report::print_warnings({warnings.back()});
  }
  // A trace has lines only if it was taken with stacks.
  const analysis::Grouping grouping = flags.table.grouping.value_or(
      has_frames(profiles[kBefore], Frame::Kind::kPython) &&
              has_frames(profiles[kAfter], Frame::Kind::kPython)
          ? analysis::Grouping::kOwnLine
          : analysis::Grouping::kFunction);
  std::vector<diff::Row> rows =
      grouping == analysis::Grouping::kModule
          ? module_changes(comparison, flags, warnings)
          : compare_rows(comparison, grouping);
  const diff::Result result{comparison,
                            {files[kBefore], files[kAfter]},
                            std::move(rows),
                            std::move(warnings)};
  if (!flags.output.empty()) {
    report::Output graph(flags.output);
    write_flame_graph(result, graph);
    graph.flush();
    report::print_note("Saved " + flags.output);
  }
  report::Output output;
  if (flags.table.json) {
    print_json(result, flags.table.max_rows(), output);
  } else {
    print_text(result, flags.table.max_rows(), output);
  }
  output.flush();
  return kDone;
}

}  // namespace

Command diff_command() {
  return {
      {.name = "diff",
       .summary = "Show what changed between two captures",
       .examples = {"gpuprof diff before.gpuprof after.gpuprof -o change.svg"}},
      diff_main};
}

}  // namespace gpuprof::cli
