#include <fmt/chrono.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/live/recording.h"
#include "lib/base/text.h"
#include "lib/report/text/table.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct CapturesFlags {
  std::string action;
  std::vector<std::string> ids;
  bool json = false;
  ExportFlags output;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    set.option("action", "What to do", action)
        .one_of({"list", "fetch", "stop", "delete"})
        .required();
    set.option("ids", "Captures; those that are fetched become one", ids)
        .type_name("ID");
    declare_json(set, json);
    output.declare(set, "Where to fetch to (default: a generated name)");
    connection.declare_fleet(set);
  }
};

using HostCapture = std::pair<std::string, v1::StoredCapture>;

std::string state_of(const v1::StoredCapture& capture) {
  return capture.state() == v1::StoredCapture::RUNNING ? "running"
         : capture.state() == v1::StoredCapture::DONE  ? "done"
                                                       : "cut_short";
}

std::string targets_text(const v1::Targets& targets) {
  if (!targets.pids().empty()) {
    return fmt::format("pid {}", fmt::join(targets.pids(), ","));
  }
  if (targets.job_ids().empty()) return "all";
  return printable(fmt::format("job {}", fmt::join(targets.job_ids(), ",")));
}

void print_as_json(const std::vector<HostCapture>& captures,
                   report::Output& output) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const auto& [host, capture] : captures) {
    list.push_back({{"id", capture.id()},
                    {"host", host},
                    {"uid", capture.uid()},
                    {"state", state_of(capture)},
                    {"created_us", capture.created_ns() / kMicrosecond},
                    {"bytes", capture.bytes()},
                    {"pids", capture.targets().pids()},
                    {"job_ids", capture.targets().job_ids()},
                    {"failure", capture.failure()}});
  }
  output.print("{}\n", Json{{"captures", list}}.dump(
                           1, ' ', true, Json::error_handler_t::replace));
}

void print_as_table(const std::vector<HostCapture>& captures, bool with_hosts,
                    report::Output& output) {
  std::vector<report::Cells> rows = {
      {"HOST", "ID", "UID", "STATE", "CREATED", "SIZE", "TARGETS"}};
  for (const auto& [host, capture] : captures) {
    rows.push_back({host, printable(capture.id()),
                    std::to_string(capture.uid()), state_of(capture),
                    fmt::format("{:%F %T}",
                                fmt::localtime(capture.created_ns() / kSecond)),
                    bytes_text(capture.bytes()),
                    targets_text(capture.targets()) +
                        (capture.failure().empty()
                             ? ""
                             : "; " + printable(capture.failure()))});
  }
  for (report::Cells& row : rows) {
    if (!with_hosts) row.erase(row.begin());
  }
  report::print_columns(rows, output);
}

int list(Daemons& daemons, bool as_json) {
  std::mutex mutex;
  std::vector<HostCapture> captures;
  daemons.for_each([&](Daemons::Daemon& daemon) {
    const v1::ListCapturesResponse response = daemon.client->list_captures();
    const std::lock_guard lock(mutex);
    for (const v1::StoredCapture& capture : response.captures()) {
      captures.emplace_back(daemon.label, capture);
    }
  });
  const int status = report_failures(daemons);
  std::ranges::stable_sort(captures, {}, &HostCapture::first);
  report::Output output;
  if (as_json) {
    print_as_json(captures, output);
  } else {
    print_as_table(captures, daemons.is_fleet(), output);
  }
  output.flush();
  return status;
}

Error not_found(const std::vector<std::string>& ids) {
  return {
      ErrorCode::kNotFound,
      fmt::format("you have no capture with the id {}", fmt::join(ids, " or ")),
      "`gpuprof captures list` shows yours; old ones make room for new ones"};
}

int report_missing(int status, const std::vector<std::string>& missing,
                   std::size_t asked) {
  if (missing.empty()) return status;
  report::print_error(not_found(missing));
  return missing.size() == asked ? kFailed : kPartial;
}

int fetch(Daemons& daemons, const CapturesFlags& flags) {
  const std::vector<std::string>& ids = flags.ids;
  const bool is_plain = std::ranges::all_of(
      ids.front(), [](unsigned char c) { return std::isalnum(c) != 0; });
  Recording recording({.output = flags.output},
                      is_plain ? ids.front() : "fetched");
  const std::vector<std::string> missing =
      CaptureCollector(
          daemons, {[&](std::string_view bytes) { recording.append(bytes); }})
          .fetch(ids);
  const int status = missing.size() == ids.size() ? report_failures(daemons)
                                                  : recording.conclude();
  return report_missing(status, missing, ids.size());
}

int stop_or_delete(Daemons& daemons, const std::vector<std::string>& ids,
                   bool deletes) {
  std::mutex mutex;
  std::vector<std::string> missing = ids;
  daemons.for_each([&](Daemons::Daemon& daemon) {
    for (const std::string& id : ids) {
      try {
        deletes ? daemon.client->remove(id) : daemon.client->stop(id);
        const std::lock_guard lock(mutex);
        std::erase(missing, id);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kNotFound) throw;
      }
    }
  });
  return report_missing(report_failures(daemons), missing, ids.size());
}

int captures_main(const CapturesFlags& flags) {
  const std::string& action = flags.action;
  if ((action == "list") != flags.ids.empty()) {
    throw Error(ErrorCode::kUsage,
                action == "list"
                    ? "list takes no id"
                    : fmt::format("{} needs a capture's id", action),
                "`gpuprof captures list` shows the ids");
  }
  Daemons daemons = flags.connection.connect();
  if (action == "list") return list(daemons, flags.json);
  if (!daemons.is_fleet() && daemons.all().front().client->socket().empty()) {
    throw Error(ErrorCode::kUnavailable,
                "only gpuprofd keeps captures, and none is running",
                "start it, or name its socket with --socket");
  }
  if (action == "fetch") return fetch(daemons, flags);
  return stop_or_delete(daemons, flags.ids, action == "delete");
}

}  // namespace

Command captures_command() {
  return {
      {.name = "captures",
       .summary = "List, fetch, stop or delete what gpuprofd holds",
       .examples = {"gpuprof captures list",
                    "gpuprof captures fetch 3f9c2a71d04be856 -o slow.gpuprof"}},
      captures_main};
}

}  // namespace gpuprof::cli
