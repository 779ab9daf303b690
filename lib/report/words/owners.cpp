#include "lib/report/words/owners.h"

#include <fmt/format.h>

#include <vector>

#include "lib/base/text.h"

namespace gpuprof::report {

std::string_view owner_text(std::string_view marker) {
  return marker.substr(1, marker.size() - 2);
}

std::string owners_text(const profile::MemoryPool& pool) {
  const profile::OwnedBytes bytes = pool.all_owned();
  std::vector<std::string> parts;
  for (const profile::Owner owner : profile::kOwners) {
    if (bytes[owner] == 0) continue;
    parts.push_back(fmt::format("{} {}", owner_text(marker_of(owner)),
                                bytes_text(bytes[owner])));
  }
  std::string text = fmt::format("{}", fmt::join(parts, ", "));
  if (pool.unowned > 0U) {
    text += fmt::format("; {} more{}", bytes_text(pool.unowned.value_or(0)),
                        pool.is_snapshot ? "" : " from before the window");
  }
  return text;
}

}  // namespace gpuprof::report
