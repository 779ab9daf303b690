#include "daemon/recording/module_frames.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lib/base/text.h"

namespace gpuprof::recording {
namespace {

constexpr std::size_t kMaxDecidedModules = 100'000;
// A kernel may start this long after its launch, and only its start is known.
constexpr Nanos kLongestGpuQueue = kSecond;

std::string class_text(std::string_view name) {
  return valid_utf8(name.substr(0, cpython::kMaxTypeNameLength));
}

}  // namespace

capture::FrameId module_frame(const models::ModuleName& module,
                              capture::ChunkBuilder& builder) {
  v1::Frame frame;
  frame.set_kind(v1::Frame::MODULE);
  frame.set_name(builder.string(module.name));
  frame.set_qualified_name(builder.string(module.class_name));
  frame.set_model(builder.string(module.model));
  frame.set_outer_classes(builder.string(module.outer_classes));
  return builder.frame(frame);
}

bool AgentModules::decide(std::span<const Use> uses) {
  bool changed = false;
  if (auto latest = shared_->index(); latest != index_) {
    index_ = std::move(latest);
    checker_ = models::NameChecker(*index_);
    changed = true;
  }
  if (changed || decided_.size() > kMaxDecidedModules) {
    decided_.clear();
    changed = true;
  }

  // An address may have several uses, and the earliest decides.
  std::unordered_map<Address, Nanos> earliest;
  for (const Use& use : uses) {
    Nanos& time = earliest.try_emplace(use.address, use.earliest).first->second;
    time = std::min(time, use.earliest);
    if (const auto id = index_->find(use.address)) checker_.want(*id);
  }
  std::ignore = checker_.check({memory_, shared_->layout()});

  models::Hints hints;
  for (const Use& use : uses) {
    std::optional<models::ModuleId> id = index_->find(use.address);
    if (!id || checker_.is_gone(*id)) {
      id.reset();
      if (hints.size() < models::kMaxHints) {
        hints.try_emplace(use.address, class_text(use.class_name));
      }
    } else if (const models::Module& module = index_->modules[*id];
               earliest[use.address] <
               module.since +
                   (module.address_was_reused ? kLongestGpuQueue : 0)) {
      id.reset();
    }
    auto& decided = decided_.try_emplace(use.address, id).first->second;
    changed = std::exchange(decided, id) != id || changed;
  }
  if (!hints.empty()) shared_->add_hints(std::move(hints));
  return changed;
}

models::ModuleName AgentModules::name(Address address,
                                      std::string_view class_name) const {
  std::string text = class_text(class_name);
  const auto decided = decided_.find(address);
  if (decided != decided_.end()) {
    if (const auto id = decided->second;
        id && index_->modules[*id].type_name == text) {
      return index_->modules[*id].shown;
    }
  }
  return {.class_name = std::move(text)};
}

}  // namespace gpuprof::recording
