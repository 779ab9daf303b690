#include "daemon/sampling/loop/model_source.h"

#include <algorithm>

#include "lib/capture/roles.h"

namespace gpuprof::sampling {
namespace {

// Enough for several thousand modules, which then have names from the start.
constexpr Nanos kFirstSurveyTime = 250 * kMillisecond;
constexpr Nanos kSurveyStartMargin = kSecond;  // Agents need time too.
constexpr Nanos kSurveyTimePerBatch = 4 * kMillisecond;

}  // namespace

void ModelSource::begin(std::span<Target* const> targets, Nanos opens,
                        SampleBatch& /*batch*/) {
  for (Target* target : targets) target->refresh_agent();
  const Nanos deadline = now() + kFirstSurveyTime;
  work_until(
      opens == 0 ? deadline : std::min(deadline, opens - kSurveyStartMargin),
      targets);
}

void ModelSource::review(std::span<Target* const> targets,
                         SampleBatch& /*batch*/) {
  work_until(now() + kSurveyTimePerBatch, targets);
}

void ModelSource::work_until(Nanos deadline, std::span<Target* const> targets) {
  for (std::size_t turns = 0; turns < targets.size() && now() < deadline;
       ++turns) {
    Target& target = *targets[next_++ % targets.size()];
    // A worker has a copy of its parent's model, and never calls it.
    const std::string& role = target.record().role();
    const bool may_have_models = target.agent().uses_pytorch() &&
                                 role != capture::kDataLoaderWorker &&
                                 role != capture::kLauncher;
    target.threads().modules().work_until(deadline, may_have_models,
                                          target.threads().runs(),
                                          static_cast<int>(targets.size()));
  }
}

}  // namespace gpuprof::sampling
