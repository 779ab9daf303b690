#include "lib/report/json/json_diagnosis.h"

#include "lib/profile/code/quote.h"
#include "lib/report/findings/findings.h"
#include "lib/report/words/devices/health.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/ranks.h"

namespace gpuprof::report {
namespace {

Json shares_json(const std::vector<analysis::Share>& shares) {
  Json list = Json::array();
  for (const analysis::Share& share : shares) {
    Json& entry = list.emplace_back(place_of(share.place));
    entry["cause"] = name_of(share.cause);
    entry["time_us"] = microseconds(share.time);
  }
  return list;
}

// It lacks the keys of what the device does not tell.
Json health_of(const profile::DeviceHealth& health) {
  Json json = Json::object();
  const auto add = [&json](const char* key, const auto& value) {
    if (value) json[key] = *value;
  };
  add("clock_mhz", health.clock_mhz);
  add("max_clock_mhz", health.max_clock_mhz);
  add("peak_celsius", health.peak_celsius);
  add("corrected_ecc_errors", health.corrected_ecc_errors);
  add("uncorrected_ecc_errors", health.uncorrected_ecc_errors);
  add("pcie_width", health.pcie_width);
  add("max_pcie_width", health.max_pcie_width);
  if (health.tells_throttling) {
    json["throttled_percent"] = 100 * health.throttled_share();
  }
  if (!health.throttled.empty()) {
    json["throttle_reason"] = name_of(main_throttle_reason(health));
  }
  for (const auto& [xid, count] : health.xids) json["xids"].push_back(xid);
  if (health.is_lost) json["lost"] = true;
  return json;
}

}  // namespace

Json place_of(const profile::Frame* place) {
  return place == nullptr ? Json{{"name", ""}, {"file", ""}, {"line", 0}}
                          : Json{{"name", place->name},
                                 {"file", place->file},
                                 {"line", place->line}};
}

Json steps_of(const analysis::View& view,
              std::span<const analysis::Steps> all) {
  Json list = Json::array();
  for (const analysis::Steps& found : all) {
    const profile::Thread& thread = view.profile().threads[found.thread];
    Json steps = Json::array();
    for (const analysis::Step& step : found.steps) {
      steps.push_back({{"start_us", microseconds(step.start)},
                       {"duration_us", microseconds(step.duration())},
                       {"slow", step.slow}});
    }
    list.push_back(
        {{"rank", to_json(view.process_of(thread).rank)},
         {"pid", view.process_of(thread).pid},
         {"tid", thread.tid},
         {"count", found.steps.size()},
         {"median_us",
          found.steps.empty() ? Json() : microseconds(found.median)},
         {"sampled", found.sampled},
         {"too_short", found.too_short},
         {"passes", found.passes},
         {"median_pass_us",
          found.passes == 0 ? Json() : microseconds(found.median_pass)},
         {"counted", found.counted},
         {"counted_median_us",
          found.counted == 0 ? Json() : microseconds(found.counted_median)},
         {"steps", std::move(steps)},
         {"excess", shares_json(found.excess)}});
  }
  return list;
}

Json compiles_of(const analysis::View& view,
                 std::span<const analysis::CompileTime> all) {
  constexpr std::array kPhases = {"dynamo_us", "aot_autograd_us", "inductor_us",
                                  "backend_us"};
  Json list = Json::array();
  for (const analysis::CompileTime& time : all) {
    const profile::Process& process = view.profile().processes[time.process];
    Json& entry =
        list.emplace_back(Json{{"rank", to_json(process.rank)},
                               {"pid", process.pid},
                               {"time_us", microseconds(time.total)}});
    for (std::size_t i = 0; i < kPhases.size(); ++i) {
      entry[kPhases[i]] = microseconds(time.phases[i]);
    }
    std::vector<std::pair<const profile::Frame*, analysis::CompileTime::Site>>
        sites(time.sites.begin(), time.sites.end());
    std::ranges::sort(sites, std::greater(),
                      [](const auto& site) { return site.second.time; });
    for (const auto& [place, site] : sites) {
      entry["lines"]
          .emplace_back(place_of(place))
          .update(
              {{"time_us", microseconds(site.time)}, {"graphs", site.graphs}});
    }
  }
  return list;
}

Json gpus_of(const analysis::View& view,
             std::span<const analysis::IdleTime> idle) {
  Json gpus = Json::array();
  for (const profile::Gpu* gpu : view.gpus()) {
    const profile::Process& process = view.profile().processes[gpu->process];
    const profile::GpuTime& time = gpu->time;
    const bool is_whole =
        !view.profile().captures[process.capture].is_incomplete;
    const auto causes =
        is_whole ? std::ranges::find(idle, gpu, &analysis::IdleTime::gpu)
                 : idle.end();
    gpus.push_back(
        {{"rank", to_json(process.rank)},
         {"device", to_json(gpu->ordinal)},
         {"events", time.events},
         {"span_us", microseconds(time.span)},
         {"whole", is_whole},
         {"idle_us", is_whole ? microseconds(time.idle) : Json()},
         {"compute_us", microseconds(time.compute)},
         {"non_compute_us", microseconds(time.non_compute())},
         {"overlap_percent", time.communication == 0
                                 ? Json()
                                 : Json(100 * to_seconds(time.overlap) /
                                        to_seconds(time.communication))},
         {"communication_us", microseconds(time.exposed_communication())},
         {"copy_us", microseconds(time.copies())},
         {"idle", causes == idle.end()
                      ? Json::array()
                      : shares_json(shares_of(causes->charges))},
         {"pid", process.pid},
         {"uuid", gpu->uuid},
         {"name", gpu->name},
         {"utilization_percent", to_json(gpu->use.utilization_percent)},
         {"peak_memory_bytes", to_json(gpu->use.peak_memory)},
         {"total_memory_bytes", to_json(gpu->use.total_memory)},
         {"power_watts", to_json(gpu->use.power_watts)},
         {"health", health_of(gpu->use.health)}});
  }
  return gpus;
}

Json findings_of(const analysis::View& view,
                 std::span<const analysis::Finding> all) {
  Json findings = Json::array();
  for (const analysis::Finding& finding : all) {
    findings.push_back(
        {{"kind", finding.kind().name},
         {"file", finding.file()},
         {"line", finding.line()},
         {"rank",
          finding.blames_process ? to_json(finding.process->rank) : Json()},
         {"source", quote(view.profile(), *finding.process, finding.place)},
         {"text", text_of(finding)},
         {"pid", finding.process->pid},
         {"bytes", finding.bytes},
         {"lost_us", microseconds(finding.lost)},
         {"share", finding.whole == 0
                       ? Json()
                       : Json(std::min(1.0, to_seconds(finding.lost) /
                                                to_seconds(finding.whole)))},
         {"advice", wording_of(finding).advice},
         {"time_us", finding.time ? microseconds(*finding.time) : Json()}});
  }
  return findings;
}

Json ranks_of(const analysis::View& view, std::span<const analysis::Job> jobs) {
  Json list = Json::array();
  for (const analysis::Job& job : jobs) {
    for (const analysis::Rank& rank : job.ranks) {
      const profile::Process& process = view.profile().processes[rank.process];
      if (!view.is_selected(process)) continue;
      Json differences = Json::array();
      for (const auto& [use, share, usual_share] : rank.differences) {
        differences.emplace_back(place_of(use.place))
            .update({{"cause", use.on_gpu ? "gpu" : name_of(use.cause)},
                     {"percent", 100 * share},
                     {"median_percent", 100 * usual_share}});
      }
      Json position = place_of(rank.position.place);
      position["what"] = doing_text(rank.position);
      list.push_back({{"rank", rank.number},
                      {"job", process.job},
                      {"host", process.host},
                      {"pid", process.pid},
                      {"span_us", microseconds(rank.span)},
                      {"waiting_us", microseconds(rank.waiting)},
                      {"of_gpu", rank.gpu != nullptr},
                      {"position", std::move(position)},
                      {"differences", std::move(differences)}});
    }
  }
  return list;
}

}  // namespace gpuprof::report
