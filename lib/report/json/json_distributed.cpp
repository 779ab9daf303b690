#include "lib/report/json/json_distributed.h"

#include <array>
#include <cmath>

namespace gpuprof::report {
namespace {

Json group_keys(const profile::ProcessGroup& group) {
  return {
      {"group", group.name},
      {"group_description", group.description},
      {"group_size", group.ranks.empty() ? Json() : Json(group.ranks.size())}};
}

Json party_of(const analysis::OpenCollective::Party& party) {
  const profile::CollectiveHistory::Call none;
  const auto& call = party.call == nullptr ? none : *party.call;
  Json json = place_of(party.place);
  json.update(
      {{"name",
        party.call == nullptr ? "" : frameworks::name_of(call.operation)},
       {"inputs", call.inputs},
       {"outputs", call.outputs},
       {"ranks", party.ranks}});
  return json;
}

}  // namespace

Json rows_of(const analysis::CollectiveTable& table) {
  Json rows = Json::array();
  for (const analysis::CollectiveSums& row : table.rows) {
    Json& json = rows.emplace_back(place_of(row.place));
    json["name"] = frameworks::name_of(row.operation);
    json.update(group_keys(*row.group));
    json.update(
        {{"self", microseconds(row.time)},
         {"total", microseconds(row.time)},
         {"events", row.events},
         {"bytes", row.bytes},
         {"dtype", row.dtype},
         {"kernel", row.kernel == nullptr ? "" : row.kernel->name},
         {"bus_bytes_per_second",
          row.bus_bytes_per_second ? Json(std::round(*row.bus_bytes_per_second))
                                   : Json()},
         {"matched", row.matched},
         {"waiting_us", row.matched > 0 ? microseconds(row.waiting) : Json()},
         {"moving_us", row.matched > 0 ? microseconds(row.moving) : Json()}});
  }
  return rows;
}

Json groups_of(const analysis::View& view, const analysis::Matching& matching) {
  const profile::Profile& profile = view.profile();
  Json groups = Json::array();
  for (const analysis::MatchedGroup& group : matching.groups()) {
    Json members = Json::array();
    for (const analysis::MatchedGroup::Member& member : group.members) {
      if (!view.is_selected(profile.processes[member.process])) continue;
      members.push_back({{"rank", member.rank},
                         {"came_last", member.came_last},
                         {"waiting_us", microseconds(member.waited)},
                         {"awaited_us", microseconds(member.awaited)}});
    }
    if (members.empty()) continue;
    groups.emplace_back(group_keys(profile.distributed.groups[group.group]))
        .update({{"job", profile.processes[group.members.front().process].job},
                 {"matched", group.matched},
                 {"ranks", std::move(members)}});
  }
  return groups;
}

Json collective_of(const analysis::OpenCollective& open) {
  constexpr std::array kProblems = {"operation",  "dtype",        "size",
                                    "not_joined", "unseen_ranks", "none",
                                    "other_order"};
  Json json = group_keys(*open.group);
  json.update(
      {{"sequence", open.sequence},
       {"open_us", microseconds(open.age)},
       {"problem", kProblems.at(static_cast<std::size_t>(open.problem))},
       {"usual", party_of(open.usual)},
       {"odd", party_of(open.odd)},
       {"unseen_ranks", open.unseen_ranks}});
  return json;
}

}  // namespace gpuprof::report
