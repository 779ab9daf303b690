#include "lib/report/json/json.h"

#include "lib/analysis/query/shapes.h"
#include "lib/analysis/ranks/merged_stacks.h"
#include "lib/capture/markers.h"
#include "lib/report/findings/findings.h"
#include "lib/report/json/json_compiled.h"
#include "lib/report/json/json_diagnosis.h"
#include "lib/report/json/json_distributed.h"
#include "lib/report/json/json_locals.h"
#include "lib/report/json/json_owners.h"
#include "lib/report/json/json_usage.h"
#include "lib/report/words/modules/warning.h"
#include "lib/report/words/ncu_command.h"
#include "lib/report/words/quality.h"

namespace gpuprof::report {
namespace {

using report::to_json;

void print(const Json& json, Output& output) {
  // ASCII only, so that no name can drive a terminal.
  output.write(json.dump(1, ' ', true, Json::error_handler_t::replace));
  output.write("\n");
}

Json to_json(const profile::Frame& frame) {
  constexpr std::array kKinds = {"python", "native", "operator", "marker",
                                 "gpu",    "api",    "nvtx",     "module"};
  Json json = {{"name", frame.name},
               {"file", frame.file},
               {"line", frame.line},
               {"kind", kKinds[static_cast<std::size_t>(frame.kind)]}};
  if (frame.kind == profile::Frame::Kind::kPython) {
    json["qualified_name"] = frame.qualified_name;
    if (frame.jit) json["marker"] = capture::kJit;
  }
  if (frame.kind == profile::Frame::Kind::kModule) {
    json["class"] = frame.qualified_name;
    json["model"] = frame.model;
  }
  if (frame.kind == profile::Frame::Kind::kNative) {
    json["library"] = frame.library;
    json["inlined"] = frame.inlined;
    if (frame.address != 0) json["address"] = frame.address;
  }
  return json;
}

Json to_json(const profile::StackTree& stacks, profile::StackId stack) {
  Json frames = Json::array();
  for (const profile::FrameId id : stacks.frames(stack)) {
    frames.push_back(to_json(stacks.frame(id)));
  }
  return frames;
}

Json to_json(const std::vector<profile::Process>& processes) {
  Json list = Json::array();
  for (const profile::Process& process : processes) {
    list.push_back({{"pid", process.pid},
                    {"namespace_pid", process.namespace_pid},
                    {"parent_pid", process.parent_pid},
                    {"uid", process.uid},
                    {"command", process.command},
                    {"python_version", process.python_version},
                    {"rank", to_json(process.rank)},
                    {"job", process.job},
                    {"role", process.role},
                    {"cuda", process.cuda},
                    {"agent", process.agent},
                    {"host", process.host}});
  }
  return list;
}

Json processes_of(const profile::Profile& profile) {
  Json list = to_json(profile.processes);
  for (std::size_t i = 0; i < list.size(); ++i) {
    list[i].update(usage_of(profile, profile.processes[i]));
  }
  return list;
}

Json to_json(const analysis::View& view, const profile::Thread& thread) {
  return {{"pid", view.process_of(thread).pid},
          {"tid", thread.tid},
          {"namespace_tid", thread.namespace_tid},
          {"name", thread.name},
          {"rank", to_json(view.process_of(thread).rank)},
          {"host", view.process_of(thread).host}};
}

Json to_json(const profile::State& state) {
  return {{"state", analysis::name_of(state.activity)},
          {"syscall", state.syscall},
          {"holds_gil", state.holds_gil}};
}

Json to_json(const analysis::View& view, const analysis::Row& row,
             analysis::Grouping grouping) {
  Json json = to_json(row.frame);
  if (grouping == analysis::Grouping::kStack ||
      grouping == analysis::Grouping::kPhase || is_by_owner(grouping)) {
    json.erase("kind");
  }
  json["self"] = view.shown(row.self);
  json["total"] = view.shown(row.total);
  if (row.backward > 0) json["backward"] = view.shown(row.backward);
  if (grouping == analysis::Grouping::kTree) json["depth"] = row.depth;
  if (const auto& passes = row.passes) {
    json.update(
        {{"class", row.frame.qualified_name},
         {"model", row.frame.model},
         {"depth", row.depth},
         {"forward", view.shown(passes->forward)},
         {"backward",
          passes->is_tied ? Json(view.shown(passes->backward)) : Json()},
         {"recompute", view.shown(passes->recompute)}});
    if (passes->flops > 0) {
      json.update({{"flops", passes->flops},
                   {"flops_per_second", to_json(passes->flops_per_second)}});
    }
  }
  if (row.process != nullptr) {
    json.update({{"pid", row.process->pid},
                 {"rank", to_json(row.process->rank)},
                 {"host", row.process->host}});
  }
  if (row.thread != nullptr) json.update(to_json(view, *row.thread));
  for (const auto& [state, value] : row.states) {
    json["states"].emplace_back(to_json(state))["value"] = view.shown(value);
  }
  if (source_of(view.options().metric)) {
    json["events"] = row.events;
    json["bytes"] = row.bytes;
  }
  for (const auto& [index, count] : row.types) {
    const profile::EventType& type = view.profile().event_types[index];
    json["launches"].push_back({{"device", type.device},
                                {"stream", type.stream},
                                {"graph", type.graph},
                                {"grid", type.grid},
                                {"block", type.block},
                                {"events", count}});
  }
  return json;
}

Json to_json(const analysis::OperatorCalls& calls) {
  return {{"calls", calls.calls},
          {"host_us", calls.host_ns / kMicrosecond},
          {"gpu_us", calls.gpu_ns / kMicrosecond},
          {"flops", calls.flops()},
          {"flops_per_second", to_json(calls.flops_per_second())}};
}

Json to_json(const analysis::OperatorShapes& shapes) {
  Json json = to_json(shapes.all);
  for (const analysis::OperatorCalls& calls : shapes.by_inputs) {
    json["shapes"].emplace_back(to_json(calls))["inputs"] = calls.inputs;
  }
  return json;
}

Json to_json(const profile::MemoryLevel& level) {
  return {{"time_us", level.time / kMicrosecond},
          {"allocated", level.allocated},
          {"reserved", to_json(level.reserved)}};
}

Json memory_of(const analysis::View& view) {
  Json pools = Json::array();
  for (const profile::MemoryPool* pool : view.pools()) {
    const profile::Process& process = view.profile().processes[pool->process];
    Json timeline = Json::array();
    for (const profile::MemoryLevel& level : pool->timeline) {
      timeline.push_back(to_json(level));
    }
    Json failures = Json::array();
    for (const profile::OutOfMemory& failure : pool->failures) {
      Json& entry = failures.emplace_back(to_json(failure.level));
      entry["request"] = failure.request;
      entry["frames"] = to_json(view.stacks(), view.shown_stack(failure.stack));
    }
    pools.push_back({{"rank", to_json(process.rank)},
                     {"pid", process.pid},
                     {"pool", pool->name},
                     {"sampled", pool->is_sampled},
                     {"device", pool->device},
                     {"end", to_json(pool->end)},
                     {"peak", pool->is_snapshot ? Json() : to_json(pool->peak)},
                     {"owners", owners_of(view.profile(), *pool)},
                     {"timeline", std::move(timeline)},
                     {"out_of_memory", std::move(failures)}});
  }
  return pools;
}

Json quality_of(const analysis::View& view) {
  Json quality;
  for (const auto& [key, value] : quality_figures(view)) quality[key] = value;
  quality["rate_hz"] = view.profile().reached_rate_hz();
  quality["sampler"] = sampler_name(view.profile().timing);
  return quality;
}

Json hosts_of(const profile::Profile& profile) {
  Json hosts = Json::array();
  for (const profile::Capture& capture : profile.captures) {
    if (capture.remote_host.empty()) continue;
    hosts.push_back({{"host", capture.remote_host},
                     {"start_us", capture.start_realtime / kMicrosecond},
                     {"clock_error_us", microseconds(capture.clock_error)}});
  }
  return hosts;
}

Json findings_with_collectives(const analysis::View& view,
                               const analysis::Diagnosis& diagnosis) {
  Json findings = findings_of(view, diagnosis.findings);
  for (std::size_t i = 0; i < findings.size(); ++i) {
    if (const auto* open = diagnosis.findings[i].open_collective()) {
      findings[i]["collective"] = collective_of(*open);
    }
  }
  return findings;
}

Json warnings_of(const profile::Profile& profile,
                 const analysis::Diagnosis& diagnosis) {
  Json warnings = Json::array();
  const std::vector<profile::Notice> withheld = notices_of(diagnosis.withheld);
  for (const auto* notices : {&profile.notices, &withheld}) {
    for (const profile::Notice& notice : *notices) {
      warnings.push_back({{"text", notice.text}, {"fix", notice.fix}});
    }
  }
  return warnings;
}

}  // namespace

void print_report_json(const analysis::View& view,
                       const analysis::TableOptions& options, Output& output) {
  Json rows = Json::array();
  const analysis::RowTable table = table_of(view, options);
  std::map<std::string_view, analysis::OperatorShapes> shapes;
  if (options.grouping == analysis::Grouping::kOperator &&
      options.modules.empty()) {
    shapes = shapes_of(view);
  }
  for (const analysis::Row& row : table.rows) {
    rows.push_back(to_json(view, row, options.grouping));
    if (const auto found = shapes.find(row.frame.name); found != shapes.end()) {
      rows.back().update(to_json(found->second));
    }
  }
  const analysis::Metric metric = view.options().metric;
  const analysis::Diagnosis diagnosis = diagnose(view);
  Json total = view.shown(table.total);
  if (options.grouping == analysis::Grouping::kCollective) {
    const auto collectives =
        collective_table(view, diagnosis.matching, options);
    rows = rows_of(collectives);
    total = microseconds(collectives.total);
  }
  Json warnings = warnings_of(view.profile(), diagnosis);
  if (const auto notice = options.grouping == analysis::Grouping::kModule
                              ? module_warning(view)
                              : std::nullopt) {
    warnings.push_back({{"text", notice->text}, {"fix", notice->fix}});
  }
  print({{"metric", name_of(metric)},
         {"unit", metric == analysis::Metric::kSamples ? "samples"
                  : is_of_memory(metric)               ? "bytes"
                                                       : "us"},
         {"total", std::move(total)},
         {"duration_us", view.profile().duration / kMicrosecond},
         {"processes", processes_of(view.profile())},
         {"hosts", hosts_of(view.profile())},
         {"rows", std::move(rows)},
         {"gpus", gpus_of(view, diagnosis.idle)},
         {"steps", steps_of(view, diagnosis.steps)},
         {"compiles", compiles_of(view, diagnosis.compiles)},
         {"compiled", compiled_of(view, diagnosis.compiled)},
         {"ncu_command", to_json(ncu_command(view))},
         {"memory", memory_of(view)},
         {"ranks", ranks_of(view, diagnosis.jobs)},
         {"groups", groups_of(view, diagnosis.matching)},
         {"findings", findings_with_collectives(view, diagnosis)},
         {"quality", quality_of(view)},
         {"warnings", std::move(warnings)}},
        output);
}

void print_dump_json(const analysis::View& view, Output& output) {
  Json stacks = Json::array();
  const std::vector<analysis::StackGroup> groups =
      analysis::merge_equal_stacks(view);
  for (const analysis::StackGroup& group : groups) {
    Json& stack = stacks.emplace_back(to_json(*group.state));
    for (const profile::Thread* thread : group.threads) {
      stack["threads"].push_back(to_json(view, *thread));
    }
    stack["ranks"] = ranks_of(view, group.threads);
    stack["frames"] = to_json(view.stacks(), group.stack);
    if (group.locals != nullptr) {
      add_locals(*group.locals, view.stacks(), group.stack, stack["frames"]);
    }
  }
  const analysis::Diagnosis diagnosis = diagnose_dump(view);
  Json odd = Json::array();
  for (const analysis::Job& job : diagnosis.jobs) {
    for (const analysis::OddThread& thread :
         analysis::odd_threads(view, groups, job)) {
      odd.push_back({{"name", thread.name},
                     {"ranks", thread.ranks},
                     {"frame", to_json(*thread.frame)},
                     {"in_frame", thread.is_in_frame}});
    }
  }
  Json tasks = Json::array();
  for (const profile::Task& task : view.tasks()) {
    tasks.push_back({{"pid", view.profile().processes[task.process].pid},
                     {"name", task.name},
                     {"kind", task.is_greenlet ? "greenlet" : "asyncio"},
                     {"frames", to_json(view.stacks(), task.stack)}});
    add_locals(task.locals, view.stacks(), task.stack, tasks.back()["frames"]);
  }
  print({{"processes", to_json(view.profile().processes)},
         {"stacks", std::move(stacks)},
         {"tasks", std::move(tasks)},
         {"odd_threads", std::move(odd)},
         {"findings", findings_with_collectives(view, diagnosis)},
         {"warnings", warnings_of(view.profile(), diagnosis)}},
        output);
}

void print_processes_json(const std::vector<profile::Process>& processes,
                          Output& output) {
  print({{"processes", to_json(processes)}}, output);
}

}  // namespace gpuprof::report
