#include "daemon/sampling/modules/module_catalog.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "lib/base/text.h"
#include "lib/frameworks/torch/module_names.h"

namespace gpuprof::sampling {
namespace {

// At higher rates, samples share a check, which takes back their names if it
// fails. A job that keeps replacing its modules could restore them in between,
// so a name that has not yet lasted is checked for each sample.
constexpr Nanos kNameCheckPeriod = kMillisecond;
constexpr Nanos kLastingName = 100 * kMillisecond;

// Surveys take at most one part in this many of the time.
constexpr int kModuleSurveyShare = 10;
// One that is likely to find nothing new waits so many times as long,
constexpr int kIdleSurveyFactor = 10;
// and at least this long while no model is known, or once one is.
constexpr Nanos kFirstModelPeriod = 200 * kMillisecond;
constexpr Nanos kKnownModelPeriod = kSecond;

constexpr std::size_t kMaxClasses = 1024;
constexpr std::size_t kMaxNamelessModules = 4096;

const SharedModuleName kNoModuleName;

}  // namespace

ModuleCatalog::ModuleCatalog(const cpython::Objects& objects,
                             const cpython::Runtime& runtime,
                             os::ProgramImage& image, pid_t pid,
                             std::uint32_t process_id)
    : objects_(objects),
      runtime_(runtime),
      image_(image),
      process_id_(process_id),
      shared_(std::make_shared<models::SharedIndex>(pid, runtime.layout)),
      index_(shared_->index()),
      checker_(*index_) {}

// The call may have returned, and another module have the address by now. So
// the type counts only if it is read at once, and the frame still has its
// `self`.
Address ModuleCatalog::type_of_self(const cpython::Frame& frame,
                                    Nanos moving_since) const {
  constexpr Nanos kLatestTypeRead = kMillisecond;
  Address type = 0;
  Address self = 0;
  std::array<os::ReadRequest, 2> requests = {
      {{frame.self + objects_.layout().object_type, bytes_of(type)},
       {frame.self_slot, bytes_of(self)}}};
  objects_.memory().read_all(requests);
  const bool is_late =
      moving_since != 0 && now() - moving_since > kLatestTypeRead;
  return (self & ~(cpython::kWord - 1)) == frame.self && !is_late ? type : 0;
}

ModuleCatalog::Sighting ModuleCatalog::sight(const cpython::Frame& frame,
                                             Nanos moving_since) {
  const Address module = frame.self;
  const auto id = index_->find(module);
  if (!id || checker_.is_gone(*id)) {
    if (frame.self_type != 0) return {module, std::nullopt, frame.self_type};
    return {module, std::nullopt, type_of_self(frame, moving_since),
            moving_since != 0};
  }
  checker_.want(*id);
  newest_wanted_ = std::max(newest_wanted_, index_->modules[*id].since);
  return {module, id};
}

void ModuleCatalog::check_if_due(SampleBatch& batch, Nanos time) {
  if (checker_.has_wanted() && (time - checked_ >= kNameCheckPeriod ||
                                time - newest_wanted_ < kLastingName)) {
    check(batch, time);
  }
}

void ModuleCatalog::check(SampleBatch& batch, Nanos time) {
  const std::uint64_t first_tick =
      std::exchange(unchecked_tick_, batch.first_tick + batch.tick());
  checked_ = time;
  newest_wanted_ = 0;
  if (checker_.check(objects_)) return;

  is_outdated_ = true;
  Names gone;
  for (models::ModuleId id = 0; id < names_.size(); ++id) {
    if (names_[id] && checker_.is_gone(id)) gone.insert(names_[id].get());
  }
  take_back(gone, batch, first_tick + 1);
}

void ModuleCatalog::take_back(const Names& names, SampleBatch& batch,
                              std::uint64_t first_tick) const {
  for (Change& change : batch.changes) {
    if (change.process != process_id_ ||
        batch.first_tick + change.tick < first_tick) {
      continue;
    }
    std::erase_if(change.modules, [&](const ModuleCall& call) {
      return names.contains(call.name.get());
    });
  }
}

const SharedModuleName& ModuleCatalog::name_of(const Sighting& sighting) {
  if (!sighting.id) return class_of(sighting);
  if (checker_.is_gone(*sighting.id)) return kNoModuleName;
  SharedModuleName& name = names_[*sighting.id];
  if (!name) name = {index_, &index_->modules[*sighting.id].shown};
  return name;
}

// The object may have died since, and its address be that of any other.
bool ModuleCatalog::is_module(const Sighting& sighting) const {
  const Address object = sighting.address;
  return objects_.is_subtype(sighting.type, frameworks::kModuleClass) ||
         (objects_.attribute(object, frameworks::kSubmodulesAttribute) != 0 &&
          objects_.memory().pointer(object + objects_.layout().object_type) ==
              sighting.type);
}

// Where modules of two classes take turns at one address, even a few
// microseconds are too late to read the type of a running thread's.
bool ModuleCatalog::is_type_certain(const Sighting& sighting) {
  if (sighting.type == 0) return false;
  if (!sighting.was_moving) return true;
  if (last_types_.size() == kMaxNamelessModules) last_types_.clear();
  const Address last =
      std::exchange(last_types_[sighting.address], sighting.type);
  if (last != 0 && last != sighting.type) {
    if (short_lived_types_.size() >= kMaxClasses) return false;
    for (const Address type : {last, sighting.type}) {
      const auto shown = classes_.find(type);
      if (short_lived_types_.insert(type).second && shown != classes_.end()) {
        doubtful_classes_.insert(shown->second.get());
      }
    }
  }
  return !short_lived_types_.contains(sighting.type);
}

const SharedModuleName& ModuleCatalog::class_of(const Sighting& sighting) {
  // It may need a survey even though its class was not read in time.
  if (!is_type_certain(sighting)) {
    if (hints_.size() < models::kMaxHints) hints_.try_emplace(sighting.address);
    return kNoModuleName;
  }
  auto known = classes_.find(sighting.type);
  if (known == classes_.end()) {
    if (classes_.size() == kMaxClasses || !is_module(sighting)) {
      return kNoModuleName;
    }
    const models::ModuleName name{
        .class_name = valid_utf8(objects_.name_of_type(sighting.type))};
    known = classes_
                .emplace(sighting.type,
                         std::make_shared<const models::ModuleName>(name))
                .first;
  }
  if (hints_.size() < models::kMaxHints) {
    hints_[sighting.address] = known->second->class_name;
  }
  return known->second;
}

void ModuleCatalog::end_batch(SampleBatch& batch, Nanos time) {
  if (checker_.has_wanted()) check(batch, time);
  if (!doubtful_classes_.empty()) take_back(doubtful_classes_, batch, 0);
  doubtful_classes_.clear();
  classes_.clear();  // A class can be freed too.
}

bool ModuleCatalog::is_survey_due(Nanos time, bool may_have_models) {
  for (auto& [address, class_name] : shared_->take_hints()) {
    // The recording thread's checks may find that a module has gone.
    is_outdated_ = is_outdated_ || index_->find(address).has_value();
    if (hints_.size() < 2 * models::kMaxHints) {
      hints_[address] = std::move(class_name);
    }
  }
  const Nanos waited = time - surveyed_;
  if (is_outdated_ || std::ranges::any_of(hints_, [this](const auto& hint) {
        return !loose_classes_.contains(hint.second);
      })) {
    return waited >= rest_;
  }
  if (waited < kIdleSurveyFactor * rest_) return false;
  // A known model may have become a part of one that is never called.
  if (!hints_.empty() || !index_->modules.empty()) {
    return waited >= kKnownModelPeriod;
  }
  // Better to know a model before its first call.
  return may_have_models && waited >= kFirstModelPeriod;
}

void ModuleCatalog::work_until(Nanos deadline, bool may_have_models,
                               std::uint64_t runs, int targets) {
  // Before the first tick, nothing tells whether it has run.
  const bool is_unchanged =
      runs > 0 && runs == surveyed_runs_ && !is_outdated_ && hints_.empty();
  if (!survey_ && (is_unchanged || !is_survey_due(now(), may_have_models))) {
    return;
  }
  const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
  if (!survey_) {
    std::vector<Address> addresses;
    for (const auto& [address, class_name] : hints_) {
      addresses.push_back(address);
    }
    for (const models::Module& module : index_->modules) {
      if (!module.parent) addresses.push_back(module.address);
    }
    survey_.emplace(objects_, runtime_, std::move(addresses));
    surveyed_hints_ = std::exchange(hints_, {});
    survey_cost_ = 0;
    surveyed_runs_ = runs;
    is_outdated_ = false;
  }
  if (survey_->advance(deadline)) finish_survey();
  survey_cost_ += now(CLOCK_THREAD_CPUTIME_ID) - began;
  surveyed_ = now();
  rest_ = kModuleSurveyShare * survey_cost_ * targets;
}

void ModuleCatalog::finish_survey() {
  models::ModuleIndex index = survey_->index(*index_);
  survey_.reset();
  if (!image_.is_current()) return;

  // A name that has held all along is as old as it was.
  for (models::ModuleId id = 0; id < index_->modules.size(); ++id) {
    checker_.want(id);
  }
  std::ignore = checker_.check(objects_);
  for (models::Module& module : index.modules) {
    const auto id = index_->find(module.address);
    if (!id) continue;
    const models::Module& before = index_->modules[*id];
    module.address_was_reused =
        before.address_was_reused || before.shown != module.shown;
    if (before.shown == module.shown && !checker_.is_gone(*id)) {
      module.since = before.since;
    }
  }
  // One that is being built shows a part of itself each time.
  is_outdated_ =
      is_outdated_ || (!index_->modules.empty() &&
                       index.modules.size() > index_->modules.size());
  for (const auto& [address, class_name] : surveyed_hints_) {
    if (!index.find(address) && !class_name.empty() &&
        loose_classes_.size() < kMaxClasses) {
      loose_classes_.insert(class_name);
    }
  }
  std::erase_if(hints_, [&](const auto& hint) {
    return index.find(hint.first).has_value();
  });

  index_ = std::make_shared<const models::ModuleIndex>(std::move(index));
  checker_ = models::NameChecker(*index_);
  names_.assign(index_->modules.size(), nullptr);
  ++generation_;
  shared_->publish(index_);
}

}  // namespace gpuprof::sampling
