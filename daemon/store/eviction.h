// Which stored captures make room for another.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/store/limits.h"
#include "lib/base/error.h"

namespace gpuprof::store {

// The space that one stored capture takes.
struct Usage {
  const std::string* id;
  uid_t owner;
  std::uint64_t bytes;
  bool removable;
  bool being_read;
};

struct Eviction {
  std::vector<std::string> ids;
  std::optional<Error> refusal;  // Then there are no ids: they would not help.
};

// Which captures must go for `user`'s own to fit the quotas. `usages` are
// oldest first, and include what the user is about to write.
//
// Another user loses a capture only to the total quota, and only while holding
// more than `user` and more than an equal share.
Eviction plan_eviction(std::vector<Usage> usages, uid_t user,
                       const Limits& limits);

}  // namespace gpuprof::store
