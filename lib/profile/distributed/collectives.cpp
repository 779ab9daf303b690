#include "lib/profile/distributed/collectives.h"

#include "lib/base/bytes.h"

namespace gpuprof::profile {
namespace {

// Of all groups. A few bytes of a crafted file can stand for many.
constexpr std::size_t kMaxMembers = 16 << 20;

}  // namespace

std::uint32_t Distributed::intern(const std::string& name,
                                  std::vector<int> ranks) {
  if (name.empty()) return kUnknownGroup;
  std::size_t hash = std::hash<std::string>()(name);
  for (const int rank : ranks) hash = hash_of(hash, rank);
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    const ProcessGroup& group = groups[known->second];
    if (group.name == name && group.ranks == ranks) return known->second;
  }
  if ((members_ += ranks.size()) > kMaxMembers) return kUnknownGroup;
  groups.push_back({name, {}, std::move(ranks)});
  return by_hash_.emplace(hash, groups.size() - 1)->second;
}

std::uint32_t Distributed::group_of(std::size_t process,
                                    const std::string& name,
                                    const std::string& description) {
  const std::vector<std::uint32_t>& own = memberships[process];
  const auto found = std::ranges::find_if(
      own, [&](std::uint32_t index) { return groups[index].name == name; });
  const std::uint32_t index = found != own.end() ? *found : intern(name, {});
  // That is what PyTorch calls a group that was given no description.
  if (index != kUnknownGroup && !description.empty() &&
      description != "undefined") {
    groups[index].description = description;
  }
  return index;
}

}  // namespace gpuprof::profile
