#include "lib/report/incidents/incident.h"

#include <fmt/format.h>

#include "lib/base/text.h"
#include "lib/report/findings/findings.h"
#include "lib/report/json/json_diagnosis.h"
#include "lib/report/text/diagnosis.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

// The daemon keeps incidents in memory, so a job must not choose their size.
constexpr std::size_t kMaxFindingsOfIncident = 4;
constexpr std::size_t kLongestIncidentText = 1000;

std::string kept_text(std::string_view text) {
  return valid_utf8(text.substr(0, kLongestIncidentText));
}

std::string_view trigger_of(const v1::Alarm& alarm) {
  return name_of(profile::to_trigger(alarm.trigger()));
}

const v1::Alarm& first_alarm(const v1::Incident& incident) {
  return incident.alarms().empty() ? v1::Alarm::default_instance()
                                   : incident.alarms(0);
}

}  // namespace

v1::Incident to_incident(const analysis::View& view,
                         const analysis::Diagnosis& diagnosis) {
  v1::Incident incident;
  for (const analysis::Finding& finding :
       std::span(diagnosis.findings)
           .first(
               std::min(diagnosis.findings.size(), kMaxFindingsOfIncident))) {
    const FindingText text = text_in(view, finding);
    v1::Incident::Finding& record = *incident.add_findings();
    record.set_kind(std::string(finding.kind().name));
    record.set_file(kept_text(finding.file()));
    record.set_line(finding.line());
    record.set_source(kept_text(text.source));
    record.set_cause(kept_text(text.cause));
    record.set_advice(kept_text(text.advice));
    record.set_pid(finding.process->pid);
    if (finding.blames_process && finding.process->rank) {
      record.set_rank(*finding.process->rank);
    }
  }
  for (const auto& [place, before, after] : diagnosis.alarms.changes) {
    v1::Incident::Change& record = *incident.add_changes();
    record.set_name(kept_text(place->name));
    record.set_file(kept_text(place->file));
    record.set_line(place->line);
    record.set_share_before(before);
    record.set_share(after);
  }
  return incident;
}

std::string incident_title(const v1::Incident& incident) {
  std::vector<std::pair<std::string_view, int>> runs;
  for (const v1::Alarm& alarm : incident.alarms()) {
    if (runs.empty() || runs.back().first != trigger_of(alarm)) {
      runs.emplace_back(trigger_of(alarm), 0);
    }
    ++runs.back().second;
  }
  std::vector<std::string> parts;
  parts.reserve(runs.size());
  for (const auto& [name, count] : runs) {
    parts.push_back(count == 1 ? std::string(name)
                               : fmt::format("{} {} times", name, count));
  }
  const int pid = first_alarm(incident).pid();
  return fmt::format("{} of {}", fmt::join(parts, ", then "),
                     incident.job().empty()
                         ? fmt::format("process {}", pid)
                         : fmt::format("process {} in job {}", pid,
                                       printable(incident.job())));
}

std::string incident_text(const v1::Incident& incident) {
  std::size_t indent = 0;
  for (const v1::Incident::Finding& finding : incident.findings()) {
    indent = std::max(indent, finding.kind().size() + 1);
  }
  std::vector<std::string> lines;
  for (const v1::Incident::Finding& finding : incident.findings()) {
    std::ranges::move(lines_of({finding.kind(), finding.cause(), finding.line(),
                                finding.source(), finding.advice()},
                               indent),
                      std::back_inserter(lines));
  }
  if (!incident.changes().empty()) {
    lines.emplace_back("More of the time than before:");
  }
  for (const v1::Incident::Change& change : incident.changes()) {
    lines.push_back(fmt::format(
        "  {:>4} from {:>4}  {}", share_text(change.share()),
        share_text(change.share_before()),
        printable(change.file().empty()
                      ? change.name()
                      : fmt::format("{} ({}:{})", change.name(),
                                    base_name(change.file()), change.line()))));
  }
  std::string text;
  for (const std::string& line : lines) text += fmt::format("  {}\n", line);
  return text;
}

Json incident_json(const v1::Incident& incident) {
  const v1::Alarm& first = first_alarm(incident);
  Json alarms = Json::array();
  for (const v1::Alarm& alarm : incident.alarms()) {
    Json& entry = alarms.emplace_back(Json{
        {"trigger", trigger_of(alarm)},
        {"pid", alarm.pid()},
        {"after_us",
         alarm.begin_ns() / kMicrosecond - first.begin_ns() / kMicrosecond},
        {"duration_us",
         alarm.end_ns() / kMicrosecond - alarm.begin_ns() / kMicrosecond}});
    if (alarm.usual_step_ns() > 0) {
      entry["usual_step_us"] = alarm.usual_step_ns() / kMicrosecond;
    }
    if (alarm.step_ns() > 0) entry["step_us"] = alarm.step_ns() / kMicrosecond;
    if (alarm.trigger() != v1::Alarm::MEMORY) continue;
    entry.update({{"bytes_per_second", alarm.bytes_per_second()},
                  {"limit_bytes", alarm.limit_bytes()},
                  {"free_bytes", alarm.free_bytes()},
                  {"left_us", alarm.left_ns() / kMicrosecond}});
  }
  Json findings = Json::array();
  for (const v1::Incident::Finding& finding : incident.findings()) {
    findings.push_back(
        {{"kind", finding.kind()},
         {"file", finding.file()},
         {"line", finding.line()},
         {"rank", finding.has_rank() ? Json(finding.rank()) : Json()},
         {"source", finding.source()},
         {"text", text_of(Wording{finding.cause(), finding.advice()})},
         {"pid", finding.pid()},
         {"advice", finding.advice()}});
  }
  Json changes = Json::array();
  for (const v1::Incident::Change& change : incident.changes()) {
    changes.push_back({{"name", change.name()},
                       {"file", change.file()},
                       {"line", change.line()},
                       {"share_before", change.share_before()},
                       {"share", change.share()}});
  }
  return {{"id", incident.id()},
          {"host", incident.host()},
          {"uid", incident.uid()},
          {"job", incident.job()},
          {"pid", first.pid()},
          {"trigger", trigger_of(first)},
          {"began_us", incident.began_ns() / kMicrosecond},
          {"ended_us", incident.ended_ns() / kMicrosecond},
          {"open", incident.is_open()},
          {"alarms", std::move(alarms)},
          {"findings", std::move(findings)},
          {"changes", std::move(changes)}};
}

}  // namespace gpuprof::report
