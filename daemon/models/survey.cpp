#include "daemon/models/survey.h"

#include <utility>

#include "daemon/models/name_checker.h"
#include "daemon/models/naming.h"

namespace gpuprof::models {
namespace {

// The graph was read piece by piece, while the target may have changed it.
ModuleIndex without_stale(ModuleIndex index, const cpython::Objects& objects) {
  NameChecker checker(index);
  for (ModuleId id = 0; id < index.modules.size(); ++id) checker.want(id);
  if (checker.check(objects)) return index;

  ModuleIndex kept;
  for (ModuleId id = 0; id < index.modules.size(); ++id) {
    if (checker.is_gone(id)) continue;
    Module module = index.modules[id];
    if (module.parent) {
      module.parent = kept.find(index.modules[*module.parent].address);
    }
    kept.by_address[module.address] = kept.modules.size();
    kept.modules.push_back(std::move(module));
  }
  return kept;
}

}  // namespace

Survey::Survey(const cpython::Objects& objects, const cpython::Runtime& runtime,
               std::vector<Address> hints)
    : objects_(objects),
      runtime_(runtime),
      graph_(objects),
      hints_(std::move(hints)) {}

bool Survey::step() {
  constexpr int kMaxScans = 4;
  if (graph_.step() || (scan_ && scan_->step())) return true;
  // A layer would pass for a model if the thread that holds its parent was
  // missed.
  const bool is_whole = scan_ && !scan_->has_missed_a_thread();
  if (is_whole && !hints_.empty()) {
    graph_.add(hints_.back());
    hints_.pop_back();
    return true;
  }
  if (scan_) others_ = scan_->others();
  // A module that was made during the scan may have a parent that the scan has
  // missed, and would pass for a model. So scan until nothing is new.
  const std::size_t known = graph_.nodes().size();
  if (scans_ == kMaxScans || (is_whole && known == known_before_scan_)) {
    return false;
  }
  ++scans_;
  known_before_scan_ = known;
  scan_.emplace(objects_, runtime_, graph_);
  return true;
}

bool Survey::advance(Nanos deadline) {
  while (step()) {
    if (now() >= deadline) return false;
  }
  return true;
}

ModuleIndex Survey::index(const ModuleIndex& previous) const {
  ModuleIndex index =
      without_stale(name_modules(graph_.nodes(), previous), objects_);
  const Nanos time = now();
  for (Module& module : index.modules) module.since = time;
  return index;
}

ModuleIndex find_modules(const cpython::Objects& objects,
                         const cpython::Runtime& runtime, Nanos deadline) {
  Survey survey(objects, runtime);
  survey.advance(deadline);
  return survey.index();
}

}  // namespace gpuprof::models
