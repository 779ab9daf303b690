#include "lib/report/json/json_owners.h"

#include <utility>

#include "lib/analysis/memory/owners.h"

namespace gpuprof::report {
namespace {

Json with_owned_bytes(Json object, const profile::OwnedBytes& bytes) {
  using profile::Owner;
  object["parameters"] = bytes[Owner::kParameters];
  object["gradients"] = bytes[Owner::kGradients];
  object["optimizer_state"] = bytes[Owner::kOptimizerState];
  object["buffers"] = bytes[Owner::kBuffers];
  return object;
}

}  // namespace

Json owners_of(const profile::Profile& profile,
               const profile::MemoryPool& pool) {
  if (pool.owned.empty()) return {};
  Json modules = Json::array();
  for (const auto& [stack, bytes] :
       analysis::owning_modules(profile.stacks, pool)) {
    const profile::Frame& frame = profile.stacks.top(stack);
    modules.push_back(with_owned_bytes({{"name", frame.name},
                                        {"class", frame.qualified_name},
                                        {"model", frame.model}},
                                       bytes));
  }
  Json owners = with_owned_bytes(Json::object(), pool.all_owned());
  owners["rest"] = to_json(pool.unowned);
  owners["modules"] = std::move(modules);
  return owners;
}

}  // namespace gpuprof::report
