#include <fmt/chrono.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands/recording.h"
#include "cli/commands/targets.h"
#include "lib/base/text.h"
#include "lib/report/text/table.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

using Stored = std::pair<std::string, v1::StoredCapture>;  // With its host.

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

void print_as_json(const std::vector<Stored>& captures,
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

void print_as_table(const std::vector<Stored>& captures, bool with_hosts,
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
  std::vector<Stored> captures;
  daemons.for_each([&](Daemons::Member& member) {
    const v1::ListCapturesResponse response = member.client->list_captures();
    const std::lock_guard lock(mutex);
    for (const v1::StoredCapture& capture : response.captures()) {
      captures.emplace_back(member.label, capture);
    }
  });
  const int status = report_failures(daemons);
  std::ranges::stable_sort(captures, {}, &Stored::first);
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

int with_missing(int status, const std::vector<std::string>& missing,
                 std::size_t asked) {
  if (missing.empty()) return status;
  report::print_error(not_found(missing));
  return missing.size() == asked ? kFailed : kPartial;
}

int fetch(Daemons& daemons, const Arguments& arguments) {
  const std::vector<std::string>& ids = arguments.capture_ids;
  const bool is_plain = std::ranges::all_of(
      ids.front(), [](unsigned char c) { return std::isalnum(c) != 0; });
  Recording recording(arguments, is_plain ? ids.front() : "fetched");
  const std::vector<std::string> missing =
      Gathering(daemons,
                {[&](std::string_view bytes) { recording.append(bytes); }})
          .fetch(ids);
  const int status = missing.size() == ids.size() ? report_failures(daemons)
                                                  : recording.conclude();
  return with_missing(status, missing, ids.size());
}

int change(Daemons& daemons, const std::vector<std::string>& ids,
           bool removes) {
  std::mutex mutex;
  std::vector<std::string> missing = ids;
  daemons.for_each([&](Daemons::Member& member) {
    for (const std::string& id : ids) {
      try {
        removes ? member.client->remove(id) : member.client->stop(id);
        const std::lock_guard lock(mutex);
        std::erase(missing, id);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kNotFound) throw;
      }
    }
  });
  return with_missing(report_failures(daemons), missing, ids.size());
}

}  // namespace

int captures_command(const Arguments& arguments) {
  const std::string& action = arguments.action;
  if ((action == "list") != arguments.capture_ids.empty()) {
    throw Error(ErrorCode::kUsage,
                action == "list"
                    ? "list takes no id"
                    : fmt::format("{} needs a capture's id", action),
                "`gpuprof captures list` shows the ids");
  }
  Daemons daemons = daemons_of(arguments);
  if (action == "list") return list(daemons, arguments.json);
  if (!daemons.is_fleet() &&
      daemons.members().front().client->socket().empty()) {
    throw Error(ErrorCode::kUnavailable,
                "only gpuprofd keeps captures, and none is running",
                "start it, or name its socket with --socket");
  }
  if (action == "fetch") return fetch(daemons, arguments);
  return change(daemons, arguments.capture_ids, action == "delete");
}

}  // namespace gpuprof::cli
