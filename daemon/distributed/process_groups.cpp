#include "daemon/distributed/process_groups.h"

#include <limits>
#include <map>

#include "lib/capture/rank_runs.h"
#include "lib/frameworks/collectives/c10d_names.h"

namespace gpuprof::distributed {
namespace {

constexpr std::size_t kMaxGroups = 1024;
constexpr std::size_t kLongestGroupName = 128;

std::vector<int> members_of(sampling::JobObjects& job, Address dict) {
  const auto entries = job.entries(dict);
  if (entries.size() > capture::kMaxGroupSize) return {};
  std::vector<int> ranks;
  ranks.reserve(entries.size());
  for (const cpython::Objects::Item& entry : entries) {
    const auto rank = job->natural_number(entry.key);
    if (!rank || *rank > std::numeric_limits<int>::max()) return {};
    ranks.push_back(static_cast<int>(*rank));
  }
  return ranks;
}

}  // namespace

std::vector<ProcessGroup> read_process_groups(
    sampling::JobObjects& job, const std::set<std::string>& known) {
  const auto names = job.entries(job.global(frameworks::c10d::kGroupNames));
  if (names.empty()) return {};
  std::map<Address, Address> members;
  for (const auto& entry :
       job.entries(job.global(frameworks::c10d::kGroupRanks))) {
    members[entry.key] = entry.value;
  }
  std::vector<ProcessGroup> groups;
  for (const cpython::Objects::Item& entry : names) {
    if (known.size() + groups.size() >= kMaxGroups) break;
    ProcessGroup group{job.text(entry.value).substr(0, kLongestGroupName), {}};
    if (group.name.empty() || known.contains(group.name)) continue;
    group.ranks = members_of(job, members[entry.key]);
    if (!group.ranks.empty()) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace gpuprof::distributed
