// speedscope's own format, with a sampled profile for each thread.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "lib/capture/markers.h"
#include "lib/report/export/json_text.h"
#include "lib/report/export/selection.h"
#include "lib/report/export/writers.h"

namespace gpuprof::report {
namespace {

using analysis::Metric;
using profile::Frame;

struct Weighed {
  profile::StackId stack;
  std::uint64_t value;
};

bool is_time(Metric metric) {
  return metric != Metric::kSamples && !is_of_memory(metric);
}

class SpeedscopeWriter {
 public:
  SpeedscopeWriter(const analysis::View& view, const ExportOptions& options,
                   Output& output)
      : view_(view),
        options_(options),
        output_(output),
        counted_(counted_cells(view)) {}

  void write();

 private:
  void write_profile(const profile::Thread& thread,
                     const std::vector<Weighed>& samples);
  std::vector<Weighed> in_time_order(std::size_t thread) const;
  std::uint32_t index_of(const Frame& frame);
  std::uint32_t index_of(profile::FrameId id);

  std::string number(std::uint64_t value) const {
    return is_time(view_.options().metric)
               ? json_microseconds(static_cast<Nanos>(value))
               : fmt::to_string(value);
  }

  const analysis::View& view_;
  const ExportOptions& options_;
  Output& output_;
  std::vector<bool> counted_;
  std::vector<std::string_view> frames_;  // As JSON.
  std::unordered_map<std::string, std::uint32_t> frame_indexes_;
  std::unordered_map<profile::FrameId, std::uint32_t> known_frames_;
};

void SpeedscopeWriter::write() {
  const profile::Profile& profile = view_.profile();
  const Metric metric = view_.options().metric;
  std::vector<std::vector<Weighed>> sums(profile.threads.size());
  for (const analysis::Sample& sample : view_.samples()) {
    sums[sample.thread - profile.threads.data()].push_back(
        {sample.stack, sample.value});
  }
  // A waiting thread has as much time as a working one, but few stacks.
  const auto liveliest = std::ranges::max_element(
      sums, {}, [](const auto& stacks) { return stacks.size(); });
  output_.print(
      R"({{"$schema":"https://www.speedscope.app/file-format-schema.json",)"
      R"("exporter":"gpuprof@{}","name":"gpuprof: {}",)"
      R"("activeProfileIndex":{},"profiles":[)",
      GPUPROF_VERSION, name_of(metric),
      std::count_if(sums.begin(), liveliest,
                    [](const auto& stacks) { return !stacks.empty(); }));

  std::string_view separator = "\n";
  for (std::size_t thread = 0; thread < sums.size(); ++thread) {
    if (sums[thread].empty()) continue;
    output_.write(std::exchange(separator, ",\n"));
    const std::vector<Weighed> ordered =
        is_time(metric) && weighs_samples(metric) ? in_time_order(thread)
                                                  : std::vector<Weighed>();
    write_profile(profile.threads[thread],
                  ordered.empty() ? sums[thread] : ordered);
  }
  output_.write("],\n\"shared\":{\"frames\":[");
  separator = "\n";
  for (const std::string_view frame : frames_) {
    output_.write(std::exchange(separator, ",\n"));
    output_.write(frame);
  }
  output_.write("]}}\n");
}

std::vector<Weighed> SpeedscopeWriter::in_time_order(std::size_t thread) const {
  const profile::Profile& profile = view_.profile();
  std::vector<Weighed> samples;
  for (const profile::Span& span : profile.timeline.spans[thread]) {
    if (!counted_[span.cell]) continue;
    const auto stack = view_.shown_stack(profile.cells[span.cell].stack);
    if (samples.empty() || samples.back().stack != stack) {
      samples.push_back({stack, 0});
    }
    samples.back().value += span.end - span.start;
  }
  return samples;
}

void SpeedscopeWriter::write_profile(const profile::Thread& thread,
                                     const std::vector<Weighed>& samples) {
  const Metric metric = view_.options().metric;
  std::uint64_t total = 0;
  for (const Weighed& sample : samples) total += sample.value;
  output_.print(
      R"({{"type":"sampled","name":{},"unit":"{}","startValue":0,)"
      R"("endValue":{},"samples":[)",
      json_string(title_of(thread) + ", " + title_of(view_.process_of(thread))),
      is_time(metric)        ? "microseconds"
      : is_of_memory(metric) ? "bytes"
                             : "none",
      number(total));
  std::string_view separator;
  for (const Weighed& sample : samples) {
    std::vector<std::uint32_t> frames = view_.stacks().frames(sample.stack);
    for (std::uint32_t& frame : frames) frame = index_of(frame);
    if (frames.empty()) {
      frames = {index_of({.name = std::string(capture::kNoPythonFrames)})};
    }
    output_.print("{}[{}]", std::exchange(separator, ","),
                  fmt::join(frames, ","));
  }
  output_.write("],\"weights\":[");
  separator = "";
  for (const Weighed& sample : samples) {
    output_.write(std::exchange(separator, ","));
    output_.write(number(sample.value));
  }
  output_.write("]}");
}

// Frames that differ only in what is not written are one frame.
std::uint32_t SpeedscopeWriter::index_of(const Frame& frame) {
  std::string json = "{\"name\":" + json_string(frame.name);
  const std::string& file = frame.file.empty() ? frame.library : frame.file;
  if (!file.empty()) json += ",\"file\":" + json_string(file);
  const int line = options_.lines ? frame.line : frame.function_line;
  if (frame.kind == Frame::Kind::kPython && line > 0) {
    json += fmt::format(",\"line\":{}", line);
  }
  const auto [entry, added] =
      frame_indexes_.try_emplace(json + "}", frames_.size());
  if (added) frames_.push_back(entry->first);
  return entry->second;
}

std::uint32_t SpeedscopeWriter::index_of(profile::FrameId id) {
  const auto [entry, added] = known_frames_.try_emplace(id);
  if (added) entry->second = index_of(view_.stacks().frame(id));
  return entry->second;
}

}  // namespace

void write_speedscope(const analysis::View& view, const ExportOptions& options,
                      Output& output) {
  SpeedscopeWriter(view, options, output).write();
}

}  // namespace gpuprof::report
