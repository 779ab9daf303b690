#include "daemon/models/name_checker.h"

#include <cstring>

#include "lib/frameworks/torch/module_names.h"

namespace gpuprof::models {

void NameChecker::want(ModuleId id) {
  for (std::optional<ModuleId> at = id; at && states_[*at] == State::kIdle;
       at = index_->modules[*at].parent) {
    states_[*at] = State::kWanted;
    wanted_.push_back(*at);
  }
}

bool NameChecker::is_gone(ModuleId id) const {
  for (std::optional<ModuleId> at = id; at; at = index_->modules[*at].parent) {
    if (states_[*at] == State::kGone) return true;
  }
  return false;
}

bool NameChecker::check(const cpython::Objects& objects) {
  const auto for_each_part = [this](auto visit) {
    for (const ModuleId id : wanted_) {
      const Evidence& evidence = index_->modules[id].evidence;
      for (const cpython::CopiedBytes& part : evidence.fixed) visit(part);
      for (const cpython::CopiedBytes& part : evidence.path) visit(part);
    }
  };
  std::size_t size = 0;
  for_each_part([&](const auto& part) { size += part.bytes.size(); });
  if (buffer_.size() < size) buffer_.resize(size);
  requests_.clear();
  std::span<std::byte> space = buffer_;
  for_each_part([&](const auto& part) {
    requests_.push_back({part.address, space.first(part.bytes.size())});
    space = space.subspan(part.bytes.size());
  });
  objects.memory().read_all(requests_);

  auto request = requests_.begin();
  const auto is_unchanged = [&request](const cpython::Trail& trail) {
    bool unchanged = true;
    for (const cpython::CopiedBytes& part : trail) {
      unchanged = unchanged && request->done &&
                  std::memcmp(request->into.data(), part.bytes.data(),
                              part.bytes.size()) == 0;
      ++request;
    }
    return unchanged;
  };
  bool all_there = true;
  for (const ModuleId id : wanted_) {
    const Module& module = index_->modules[id];
    const bool is_fixed = is_unchanged(module.evidence.fixed);
    const bool has_path = is_unchanged(module.evidence.path);
    // FSDP deletes and sets attributes in each step, which moves them all.
    const bool is_there =
        is_fixed &&
        (has_path ||
         objects.attribute(module.address, frameworks::kSubmodulesAttribute) ==
             module.evidence.submodules);
    states_[id] = is_there ? State::kIdle : State::kGone;
    all_there = all_there && is_there;
  }
  wanted_.clear();
  return all_there;
}

}  // namespace gpuprof::models
