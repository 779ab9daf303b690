// Matches each collective with its counterparts on the other ranks, and so
// splits its time into waiting for the last of them and moving data.
#pragma once

#include <optional>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// One group of one job.
struct MatchedGroup {
  struct Member {
    std::size_t process = 0;
    int rank = 0;
    std::uint64_t came_last = 0;  // How often.
    Nanos waited = 0;
    Nanos awaited = 0;  // By the others, on average, when it came last.
  };

  std::uint32_t group = kUnknownGroup;
  std::vector<Member> members = {};  // Those that were captured, in order.
  std::uint64_t matched = 0;         // On all of them.
  bool is_whole = false;             // No member is missing.
};

class Matching {
 public:
  Matching() = default;
  explicit Matching(const Profile& profile);

  // Those in which any collective was matched.
  const std::vector<MatchedGroup>& groups() const { return groups_; }
  // By its index in Distributed::collectives. Empty if it was not matched.
  std::optional<Nanos> waiting(std::size_t collective) const {
    if (collective >= waits_.size() || waits_[collective] < 0) {
      return std::nullopt;
    }
    return waits_[collective];
  }
  // Null unless the group of this cell is among groups().
  const MatchedGroup* group_of(std::uint32_t cell) const {
    return cell < group_of_cell_.size() && group_of_cell_[cell] < groups_.size()
               ? &groups_[group_of_cell_[cell]]
               : nullptr;
  }

 private:
  std::vector<MatchedGroup> groups_;
  std::vector<std::uint32_t> group_of_cell_;
  std::vector<Nanos> waits_;
};

}  // namespace gpuprof::analysis
