#include "lib/analysis/time/gpu/line_causes.h"

namespace gpuprof::analysis {
namespace {

bool is_of_own_line(const Blame& blame) {
  return blame.place != nullptr &&
         (blame.cause == Cause::kSync || blame.cause == Cause::kLaunch ||
          blame.cause == Cause::kPython || blame.cause == Cause::kTransfer);
}

Cause leading_cause(const std::map<Cause, Nanos>& times) {
  Nanos total = 0;
  for (const auto& [cause, time] : times) total += time;
  // After a wait the queue is empty, which exposes whatever else the line does.
  for (const Cause wait : {Cause::kTransfer, Cause::kSync}) {
    const auto found = times.find(wait);
    if (found != times.end() && found->second >= total / 4) return wait;
  }
  return largest(times).first;
}

}  // namespace

Charges merge_causes_by_line(const IdleTime& idle) {
  Charges all = idle.charges;
  for (const auto& [place, uploads] : idle.uploads) {
    all[{Cause::kTransfer, place}] += uploads.exposed;
  }
  std::map<const Frame*, std::map<Cause, Nanos>> by_line;
  for (const auto& [blame, time] : all) {
    if (is_of_own_line(blame)) by_line[blame.place][blame.cause] += time;
  }
  Charges merged;
  for (const auto& [blame, time] : all) {
    Blame leading = blame;
    if (is_of_own_line(blame)) {
      leading.cause = leading_cause(by_line[blame.place]);
    }
    merged[leading] += time;
  }
  return merged;
}

}  // namespace gpuprof::analysis
