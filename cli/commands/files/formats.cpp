#include "cli/commands/files/formats.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/report/viewer/html.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

constexpr std::string_view kGzip = ".gz";
constexpr std::string_view kRank = "{rank}";

// The first whose extension fits is taken.
constexpr auto kFormats = std::to_array<Format>({
    {.name = "html",
     .extensions = ".html",
     .write = report::write_html,
     .needs_memory_events = true,
     .needs_timeline = true},
    {.name = "svg",
     .alias = "flamegraph",
     .extensions = ".svg",
     .write = report::write_svg},
    {.name = "speedscope",
     .extensions = ".speedscope.json",
     .write = report::write_speedscope,
     .needs_timeline = true},
    {.name = "chrome",
     .alias = "chrometrace",
     .extensions = ".json /",
     .write = report::write_chrome,
     .needs_timeline = true},
    {.name = "otlp",
     .extensions = ".otlp",
     .write = report::write_otlp,
     .is_binary = true},
    {.name = "pprof",
     .extensions = ".pprof .pb",
     .write = report::write_pprof,
     .is_always_gzipped = true},
    {.name = "folded",
     .alias = "raw",
     .extensions = ".folded",
     .write = report::write_folded},
    {.name = "memory-snapshot",
     .extensions = ".pickle",
     .write = report::write_memory_snapshot,
     .check = report::check_memory_snapshot,
     .needs_memory_events = true,
     .is_binary = true},
});

bool has_extension(std::string_view path, std::string_view extensions) {
  if (path.ends_with(kGzip)) path.remove_suffix(kGzip.size());
  return std::ranges::any_of(split(extensions, " "), [path](auto extension) {
    return path.ends_with(extension);
  });
}

std::set<int> ranks_in(const analysis::View& view) {
  const analysis::ViewOptions& options = view.options();
  std::set<int> ranks;
  for (const profile::Thread& thread : view.profile().threads) {
    const profile::Process& process = view.process_of(thread);
    if (process.rank &&
        (options.ranks.empty() ||
         std::ranges::count(options.ranks, *process.rank) > 0) &&
        (options.pids.empty() ||
         std::ranges::count(options.pids, process.pid) > 0)) {
      ranks.insert(*process.rank);
    }
  }
  return ranks;
}

std::string with_rank(std::string path, int rank) {
  for (auto at = path.find(kRank); at != path.npos; at = path.find(kRank)) {
    path.replace(at, kRank.size(), std::to_string(rank));
  }
  return path;
}

void refuse_to_overwrite(const std::string& path,
                         std::span<const std::string> inputs) {
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (std::filesystem::equivalent(input, path, ignored)) {
      throw Error(
          ErrorCode::kUsage,
          fmt::format("the export would overwrite the capture {}", input),
          "pass -o with another name");
    }
  }
}

void write_file(const std::string& path, const Format& format,
                const analysis::View& view,
                const report::ExportOptions& options) {
  if (format.check != nullptr) format.check(view);
  const bool gzipped = format.is_always_gzipped || path.ends_with(kGzip);
  const bool is_binary = format.is_binary && !options.as_json;
  report::Output output(path, gzipped ? report::Output::Encoding::kGzip
                                      : report::Output::Encoding::kPlain);
  if ((gzipped || is_binary) && output.is_terminal()) {
    throw Error(ErrorCode::kUsage,
                fmt::format("the {} export is binary, and would garble the "
                            "terminal",
                            format.name),
                "pass -o FILE, or redirect the output");
  }
  format.write(view, options, output);
  output.flush();
}

std::vector<std::string> write_each_rank(const std::string& pattern,
                                         const Format& format,
                                         const analysis::View& view,
                                         const report::ExportOptions& options,
                                         std::span<const std::string> inputs) {
  const std::set<int> ranks = ranks_in(view);
  if (ranks.empty()) {
    throw Error(ErrorCode::kFailed,
                "a file for each rank was asked for, but no process has a rank",
                "pass -o with the name of one file");
  }
  for (const int rank : ranks) {
    refuse_to_overwrite(with_rank(pattern, rank), inputs);
  }
  std::vector<std::string> paths;
  for (const int rank : ranks) {
    const std::string& path = paths.emplace_back(with_rank(pattern, rank));
    // A failure shows, with its cause, when the file is opened.
    std::error_code ignored;
    std::filesystem::create_directories(
        std::filesystem::path(path).parent_path(), ignored);
    analysis::ViewOptions one = view.options();
    one.ranks = {rank};
    write_file(path, format, analysis::View(view.profile(), one), options);
  }
  return paths;
}

}  // namespace

const Format* choose_format(std::string_view name, std::string_view path) {
  std::string known;
  for (const Format& format : kFormats) {
    if (name.empty() ? has_extension(path, format.extensions)
                     : name == format.name || name == format.alias) {
      return &format;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", format.name);
    if (!format.alias.empty()) known += fmt::format(" (or {})", format.alias);
  }
  if (name.empty()) return nullptr;
  throw Error(ErrorCode::kUsage, fmt::format("there is no format '{}'", name),
              "choose from " + known);
}

std::vector<std::string> export_to(const std::string& path,
                                   const Format& format,
                                   const analysis::View& view,
                                   report::ExportOptions options,
                                   std::span<const std::string> inputs) {
  options.as_json = options.as_json || has_extension(path, ".json");
  const std::string pattern =
      path.ends_with('/') ? fmt::format("{}rank{}{}", path, kRank,
                                        split(format.extensions, " ").front())
                          : path;
  if (pattern.find(kRank) != pattern.npos) {
    return write_each_rank(pattern, format, view, options, inputs);
  }
  refuse_to_overwrite(path, inputs);
  write_file(path, format, view, options);
  if (format.write == report::write_chrome && ranks_in(view).size() > 1) {
    report::print_note(
        "This trace holds several ranks. HolisticTraceAnalysis needs a file "
        "for each: export with -o DIRECTORY/");
  }
  return {path};
}

}  // namespace gpuprof::cli
