#include "lib/report/words/distributed/groups.h"

#include <fmt/format.h>

#include "lib/report/words/ranks.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {

std::string group_text(const profile::ProcessGroup& group) {
  // Some names are 40 digits of a hash.
  constexpr std::size_t kLongestName = 12;
  if (group.name.empty()) return {};
  std::vector<std::string> details;
  if (!group.description.empty() && group.description != "default_pg") {
    details.push_back(group.description);
  }
  if (!group.ranks.empty()) details.push_back(ranks_text(group.ranks));
  const std::string name =
      fmt::format("group {:.{}}", group.name, kLongestName);
  return details.empty()
             ? name
             : fmt::format("{} ({})", name, fmt::join(details, ", "));
}

std::string collective_text(const analysis::CollectiveSums& sums) {
  const std::string group = group_text(*sums.group);
  return fmt::format("{}{}{}", frameworks::name_of(sums.operation),
                     group.empty() ? "" : " in ", group);
}

std::string bandwidth_text(double bytes_per_second) {
  if (bytes_per_second >= 1e9) {
    return fmt::format("{:.1f} GB/s", bytes_per_second / 1e9);
  }
  return bytes_per_second >= 1e6
             ? fmt::format("{:.1f} MB/s", bytes_per_second / 1e6)
             : fmt::format("{:.1f} kB/s", bytes_per_second / 1e3);
}

std::string lateness_text(const analysis::Lateness& lateness) {
  return fmt::format("{} of {} of {}", lateness.came_last,
                     counted(lateness.collectives, "collective"),
                     group_text(*lateness.group));
}

}  // namespace gpuprof::report
