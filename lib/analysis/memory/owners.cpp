#include "lib/analysis/memory/owners.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace gpuprof::analysis {

std::vector<OwningModule> owning_modules(const profile::StackTree& stacks,
                                         const profile::MemoryPool& pool) {
  std::map<profile::StackId, profile::OwnedBytes> left = pool.owned;
  std::vector<OwningModule> modules;
  // A caller's id is the lower, so each is complete when its turn comes.
  while (!left.empty()) {
    const auto last = left.extract(std::prev(left.end()));
    if (stacks.top(last.key()).kind != profile::Frame::Kind::kModule) continue;
    modules.push_back({last.key(), last.mapped()});
    left[stacks.caller(last.key())] += last.mapped();
  }
  std::ranges::reverse(modules);
  return modules;
}

std::vector<OwningModule> largest_parts(const profile::StackTree& stacks,
                                        const profile::MemoryPool& pool,
                                        std::size_t count) {
  const std::vector<OwningModule> modules = owning_modules(stacks, pool);
  const std::uint64_t half = pool.all_owned().total() / 2;
  // Those that hold more than half through their children. Their own parents do
  // so too.
  std::set<profile::StackId> divided;
  for (const OwningModule& module : modules) {
    const auto own = pool.owned.find(module.stack);
    if (module.bytes.total() -
            (own == pool.owned.end() ? 0 : own->second.total()) >
        half) {
      divided.insert(module.stack);
    }
  }
  std::vector<OwningModule> parts;
  for (const OwningModule& module : modules) {
    const profile::StackId parent = stacks.caller(module.stack);
    if (!divided.contains(module.stack) &&
        (divided.contains(parent) ||
         stacks.top(parent).kind != profile::Frame::Kind::kModule)) {
      parts.push_back(module);
    }
  }
  std::ranges::stable_sort(parts, std::greater(), [](const OwningModule& part) {
    return part.bytes.total();
  });
  parts.resize(std::min(parts.size(), count));
  return parts;
}

}  // namespace gpuprof::analysis
