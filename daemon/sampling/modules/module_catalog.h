#pragma once

#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "daemon/models/name_checker.h"
#include "daemon/models/shared_index.h"
#include "daemon/models/survey.h"
#include "daemon/sampling/batch.h"
#include "lib/os/proc/program_image.h"

namespace gpuprof::sampling {

// Names the modules in one target's samples, and keeps its index up to date. A
// sample gets a name only if the name held both before and after it. It belongs
// to the sampling thread.
class ModuleCatalog {
 public:
  // A module as it was just after the stack was read.
  struct Sighting {
    Address address = 0;
    std::optional<models::ModuleId> id = {};
    Address type = 0;  // Only without an id.
    bool was_moving = false;
  };

  // The references must outlive it.
  ModuleCatalog(const cpython::Objects& objects,
                const cpython::Runtime& runtime, os::ProgramImage& image,
                pid_t pid, std::uint32_t process_id);

  const std::shared_ptr<models::SharedIndex>& shared() const { return shared_; }
  // Changes whenever the ids do.
  std::uint64_t generation() const { return generation_; }

  // A tick calls these three in turn. The first is quick enough for a pause.
  // `moving_since` is when the read began, or zero if the thread stands still.
  Sighting sight(const cpython::Frame& frame, Nanos moving_since);
  void check_if_due(SampleBatch& batch, Nanos time);
  // Null if not even its class is known.
  const SharedModuleName& name_of(const Sighting& sighting);

  // To be called before a batch is sent.
  void end_batch(SampleBatch& batch, Nanos time);

  // Starts or continues a survey, if one is due. Unless `may_have_models`, that
  // takes a call of a module. `targets` share the sampler's time. `runs` stays
  // the same for as long as the process has not run.
  void work_until(Nanos deadline, bool may_have_models, std::uint64_t runs,
                  int targets);

 private:
  using Names = std::unordered_set<const models::ModuleName*>;

  Address type_of_self(const cpython::Frame& frame, Nanos moving_since) const;
  void check(SampleBatch& batch, Nanos time);
  // `first_tick` counts from the start of the capture.
  void take_back(const Names& names, SampleBatch& batch,
                 std::uint64_t first_tick) const;
  const SharedModuleName& class_of(const Sighting& sighting);
  bool is_type_certain(const Sighting& sighting);
  bool is_module(const Sighting& sighting) const;
  bool is_survey_due(Nanos time, bool may_have_models);
  void finish_survey();

  const cpython::Objects& objects_;
  const cpython::Runtime& runtime_;
  os::ProgramImage& image_;
  const std::uint32_t process_id_;
  const std::shared_ptr<models::SharedIndex> shared_;

  std::shared_ptr<const models::ModuleIndex> index_;
  std::uint64_t generation_ = 0;
  models::NameChecker checker_;
  std::vector<SharedModuleName> names_;  // By id, once they are needed.
  std::unordered_map<Address, SharedModuleName> classes_;  // By type.
  std::unordered_map<Address, Address> last_types_;  // By nameless module.
  std::set<Address> short_lived_types_;
  // Those that this batch showed before they proved to be short-lived.
  Names doubtful_classes_;
  Nanos checked_ = 0;
  std::uint64_t unchecked_tick_ = 0;  // From the start of the capture.
  Nanos newest_wanted_ = 0;           // The latest `since` among the unchecked.

  models::Hints hints_;
  models::Hints surveyed_hints_;
  // Those whose instances a survey could not place in any model.
  std::set<std::string> loose_classes_;
  bool is_outdated_ = false;
  std::optional<models::Survey> survey_;
  Nanos survey_cost_ = 0;
  Nanos surveyed_ = 0;
  std::optional<std::uint64_t> surveyed_runs_;
  Nanos rest_ = 0;  // The least time between two surveys.
};

}  // namespace gpuprof::sampling
