#include "lib/report/diff.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace gpuprof::diff {
namespace {

using Json = nlohmann::ordered_json;

// An infinite one becomes null.
double rounded(double value) { return std::round(value * 1000) / 1000; }

Json to_json(const Change& change, double scale) {
  return {{"before", rounded(change.before * scale)},
          {"after", rounded(change.after * scale)},
          {"change", rounded(change.difference() * scale)},
          {"detectable", rounded(change.detectable * scale)},
          {"changed", change.is_real}};
}

Json to_json(const Comparison& comparison, const Row& row) {
  const profile::Frame& frame = row.frame();
  const auto& before = row.frames[kBefore];
  Json json = {{"name", frame.name},
               {"file", frame.file},
               {"line", frame.line},
               {"before_file", before ? Json(before->file) : Json()},
               {"before_line", before ? Json(before->line) : Json()}};
  if (!frame.library.empty()) json["library"] = frame.library;
  if (frame.kind == profile::Frame::Kind::kModule) {
    json["class"] = frame.qualified_name;
  }
  json.update(to_json(row.change, shown(comparison, 1)));
  if (source_of(comparison.metric())) {
    json["before_events"] = rounded(row.measure.events[kBefore]);
    json["after_events"] = rounded(row.measure.events[kAfter]);
  }
  return json;
}

}  // namespace

// The keys are a contract: add, but never rename or remove.
void print_json(const Result& result, std::size_t limit,
                report::Output& output) {
  constexpr std::array kUnits = {"step", "work", "second", ""};
  constexpr double kToMicroseconds = 1.0 / kMicrosecond;
  const Comparison& comparison = result.comparison;
  Json json = {{"metric", name_of(comparison.metric())},
               {"unit", is_of_memory(comparison.metric()) ? "bytes" : "us"},
               {"per", kUnits[static_cast<std::size_t>(comparison.unit())]}};
  for (const std::size_t side : {kBefore, kAfter}) {
    json[side == kBefore ? "before" : "after"] = {
        {"file", result.files[side]},
        {"duration_us",
         comparison.unit() == Unit::kNone
             ? Json()
             : Json(std::llround(comparison.seconds(side) * 1e6))},
        {"steps", comparison.steps(side)}};
  }

  json["step_us"] = nullptr;
  json["paces"] = Json::array();
  json["ambiguous"] = false;
  for (const Lane& lane : comparison.lanes()) {
    const Json duration = to_json(comparison.duration(lane), kToMicroseconds);
    if (comparison.unit() == Unit::kStep) json["step_us"] = duration;
    if (lane.pace_is_ambiguous) json["ambiguous"] = true;
    if (lane.pace_lines == 0) continue;
    json["paces"].push_back({{"thread", lane.name},
                             {"lines", lane.pace_lines},
                             {"work_us", duration}});
  }
  Json& rows = json["rows"] = Json::array();
  for (const Row& row : result.rows) {
    if (limit == 0 || rows.size() < limit) {
      rows.push_back(to_json(comparison, row));
    }
  }
  Json& warnings = json["warnings"] = Json::array();
  for (const profile::Notice& notice : result.warnings) {
    warnings.push_back({{"text", notice.text}, {"fix", notice.fix}});
  }
  // ASCII only, so that no name can drive a terminal.
  output.write(json.dump(1, ' ', true, Json::error_handler_t::replace) + "\n");
}

}  // namespace gpuprof::diff
