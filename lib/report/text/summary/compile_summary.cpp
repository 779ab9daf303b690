#include "lib/report/text/summary/compile_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "lib/base/text.h"
#include "lib/profile/code/quote.h"
#include "lib/report/text/width.h"
#include "lib/report/words/compile/guards.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::CompiledCode;
using analysis::HostAndGpuTime;

// Of the GPUs' time where any of it is in generated code.
double share_of(const HostAndGpuTime& time, const CompiledCode& code) {
  const auto part =
      code.generated.gpu > 0 ? &HostAndGpuTime::gpu : &HostAndGpuTime::host;
  return to_seconds(time.*part) /
         to_seconds(std::max<Nanos>(code.whole.*part, 1));
}

std::string other_lines_text(const CompiledCode::Kernel& kernel) {
  if (kernel.other_lines.empty()) return "and perhaps other lines";
  std::vector<std::string> places;
  places.reserve(kernel.other_lines.size());
  std::string_view file = kernel.line->file;
  for (const profile::Frame* line : kernel.other_lines) {
    places.push_back(
        std::exchange(file, line->file) == line->file
            ? std::to_string(line->line)
            : fmt::format("{}:{}", line->short_path(), line->line));
  }
  return fmt::format("with {} {}", places.size() == 1 ? "line" : "lines",
                     fmt::join(places, ", "));
}

class CompileRows {
 public:
  CompileRows(const analysis::View& view, const CompiledCode& code,
              std::size_t most)
      : view_(view), code_(code), most_(most) {}

  std::vector<std::string> all() && {
    add_breaks();
    add_functions();
    add_kernels();
    return std::move(rows_);
  }

 private:
  void add(std::string_view title, std::string_view text) {
    rows_.push_back(shortened(
        fmt::format("    {:<10}{}", title, printable(text)), kWidestLine));
  }
  void add_rest(std::size_t count, std::string_view one) {
    if (count <= most_) return;
    add("", fmt::format("and {}; see `gpuprof report --json`",
                        counted(count - most_, one)));
  }

  void add_breaks() {
    // Every job under DDP has some in PyTorch's own code, which nobody can
    // mend.
    const std::size_t listed = std::ranges::count_if(
        code_.breaks, [](const CompiledCode::GraphBreak& one) {
          return one.place->traits.relevance() > 0;
        });
    const std::size_t count = std::min(listed, most_);
    for (const auto& one : std::span(code_.breaks).first(count)) {
      const std::string_view source = quote(
          view_.profile(), view_.profile().processes[code_.process], one.place);
      add("break", fmt::format("{}{}{}", place_text(*one.place),
                               source.empty() ? "" : "  | ", source));
      add("",
          fmt::format("  {}{}", one.skips_function ? "Left uncompiled: " : "",
                      one.reason));
    }
    add_rest(listed, "more graph break");
  }

  void add_functions() {
    const std::size_t count = std::min(code_.functions.size(), most_);
    for (const auto& function : std::span(code_.functions).first(count)) {
      const analysis::Recompiles& recompiles = function.recompiles;
      add(function.hit_limit ? "at limit"
          : recompiles.compiles == 0
              ? "again"
              : fmt::format("{} times", recompiles.compiles),
          fmt::format("{}, for {}", place_text(*recompiles.function),
                      guard_text(recompiles)));
    }
    add_rest(code_.functions.size(), "more recompiled function");
  }

  void add_kernels() {
    constexpr double kLeastShare = 0.05;
    const std::size_t count = std::min(code_.fused_kernels.size(), most_);
    for (const auto& kernel : std::span(code_.fused_kernels).first(count)) {
      if (share_of(kernel.time, code_) < kLeastShare) break;
      add("fused", fmt::format("{} in {}:{}, {}",
                               share_text(share_of(kernel.time, code_)),
                               kernel.line->short_path(), kernel.line->line,
                               other_lines_text(kernel)));
    }
    const double unknown =
        share_of(code_.generated, code_) - share_of(code_.with_line, code_);
    if (unknown < kLeastShare) return;
    add("no line", fmt::format("{} in generated code whose origin is unknown",
                               share_text(unknown)));
  }

  const analysis::View& view_;
  const CompiledCode& code_;
  std::size_t most_;  // Of each kind.
  std::vector<std::string> rows_;
};

}  // namespace

void add_compiled_code(const analysis::View& view,
                       const analysis::Diagnosis& diagnosis, bool verbose,
                       Screen& screen) {
  std::size_t processes_left = verbose ? 4 : 1;
  for (const CompiledCode& code : diagnosis.compiled) {
    const auto rows = CompileRows(view, code, verbose ? 20 : 2).all();
    if (rows.empty()) continue;
    screen.add(Importance::kContext, 4, [&](Output& output) {
      output.print("\nCompiled code of {}:\n{}\n",
                   short_name(view.profile().processes[code.process]),
                   fmt::join(rows, "\n"));
    });
    if (--processes_left == 0) break;
  }
}

}  // namespace gpuprof::report
