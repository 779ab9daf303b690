#include <fmt/chrono.h>

#include <mutex>

#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/output.h"
#include "lib/base/text.h"
#include "lib/report/incidents/incident.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct IncidentsFlags {
  std::vector<std::string> job_ids;
  bool json = false;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    set.option("--job-id", "ID", "Only those of this job",
               [this](const std::string& id) { job_ids.push_back(id); });
    declare_json(set, json);
    connection.declare_fleet(set, &job_ids);
  }
};

// What the hosts of one job each made of one cause. The first tells it best.
using FleetIncident = std::vector<v1::Incident>;

bool is_same_on_another_host(const FleetIncident& known,
                             const v1::Incident& incident) {
  constexpr Nanos kSlack = 60 * kSecond;
  const v1::Incident& first = known.front();
  return !incident.job().empty() && incident.job() == first.job() &&
         incident.uid() == first.uid() &&
         incident.began_ns() - kSlack <= first.ended_ns() &&
         std::ranges::count(known, incident.host(), &v1::Incident::host) == 0;
}

std::vector<FleetIncident> by_cause(std::vector<v1::Incident> incidents) {
  std::ranges::stable_sort(incidents, {}, &v1::Incident::began_ns);
  std::vector<FleetIncident> all;
  for (v1::Incident& incident : incidents) {
    const auto known =
        std::find_if(all.rbegin(), all.rend(), [&](const FleetIncident& one) {
          return is_same_on_another_host(one, incident);
        });
    (known == all.rend() ? all.emplace_back() : *known)
        .push_back(std::move(incident));
  }
  for (FleetIncident& parts : all) {
    // A host that only waited blames no rank.
    std::ranges::stable_partition(parts, [](const v1::Incident& part) {
      return !part.findings().empty() && part.findings(0).has_rank();
    });
  }
  return all;
}

void print_incidents_json(const std::vector<FleetIncident>& all,
                          report::Output& output) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const FleetIncident& parts : all) {
    Json& others =
        list.emplace_back(report::incident_json(parts.front()))["others"] =
            Json::array();
    for (const v1::Incident& part : std::span(parts).subspan(1)) {
      others.push_back(report::incident_json(part));
    }
  }
  output.print("{}\n", Json{{"incidents", list}}.dump(
                           1, ' ', true, Json::error_handler_t::replace));
}

void print_incidents(const std::vector<FleetIncident>& all, bool with_hosts,
                     report::Output& output) {
  for (const FleetIncident& parts : all) {
    const v1::Incident& first = parts.front();
    const Nanos duration = first.ended_ns() - first.began_ns();
    output.print("{:%F %T}  {}{}{}{}\n{}",
                 fmt::localtime(first.began_ns() / kSecond),
                 report::incident_title(first),
                 with_hosts ? " on " + printable(first.host()) : "",
                 parts.size() > 1
                     ? " and " + report::counted(parts.size() - 1, "other host")
                     : "",
                 first.is_open()       ? ", still going on"
                 : duration >= kSecond ? ", for " + report::time_text(duration)
                                       : "",
                 report::incident_text(first));
    output.write("  gpuprof captures fetch");
    for (const v1::Incident& part : parts) {
      output.print(" {}", printable(part.id()));
    }
    output.write(with_hosts ? " --hosts ...\n\n" : "\n\n");
  }
  if (all.empty()) output.write("No incidents.\n");
}

int incidents_main(const IncidentsFlags& flags) {
  Daemons daemons = flags.connection.connect();
  if (!daemons.is_fleet() && daemons.all().front().client->socket().empty()) {
    throw Error(
        ErrorCode::kUnavailable,
        "only gpuprofd keeps incidents, and none is running",
        "start it or name its --socket; without one, use `gpuprof watch`");
  }
  std::mutex mutex;
  std::vector<v1::Incident> incidents;
  std::vector<profile::Notice> warnings;
  daemons.for_each([&](Daemons::Daemon& daemon) {
    v1::ListIncidentsResponse response = daemon.client->list_incidents();
    const std::string where = daemons.is_fleet() ? daemon.label + ": " : "";
    const std::lock_guard lock(mutex);
    if (!response.is_recording()) {
      warnings.push_back(
          {where + "the recorder is off, so it sees no incident",
           "set recorder.enabled in gpuprofd's configuration, and reload it"});
    }
    if (response.left_out() > 0) {
      warnings.push_back({fmt::format("{}the {} oldest are not listed", where,
                                      response.left_out()),
                          "`gpuprof captures list` has them"});
    }
    for (v1::Incident& incident : *response.mutable_incidents()) {
      if (!flags.job_ids.empty() &&
          std::ranges::count(flags.job_ids, incident.job()) == 0) {
        continue;
      }
      if (daemons.is_fleet()) incident.set_host(daemon.label);
      incidents.push_back(std::move(incident));
    }
  });
  const int status = report_failures(daemons);
  report::print_warnings(warnings);
  const std::vector<FleetIncident> all = by_cause(std::move(incidents));
  report::Output output;
  if (flags.json) {
    print_incidents_json(all, output);
  } else {
    print_incidents(all, daemons.is_fleet(), output);
  }
  output.flush();
  return status;
}

}  // namespace

Command incidents_command() {
  return {
      {.name = "incidents",
       .summary = "List what gpuprofd's recorder has seen go wrong",
       .examples = {"gpuprof incidents", "gpuprof incidents --slurm-job 1234"}},
      incidents_main};
}

}  // namespace gpuprof::cli
