// torch.compile's findings in words.
#include <fmt/core.h>

#include "lib/report/findings/cost.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/compile/guards.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

// Up to so many are usual: Dynamo makes a size dynamic once it has changed.
constexpr std::uint32_t kWarmUpCompiles = 2;

// Empty if the guard suggests no remedy.
std::string_view guard_advice(const analysis::Recompiles& recompiles) {
  switch (recompiles.guard_kind) {
    case profile::GuardKind::kShape:
      return "Pass dynamic=True, or pad to a few sizes.";
    case profile::GuardKind::kValue:
      return "Keep a number that changes in a tensor, and read any other such "
             "value outside the compiled function.";
    case profile::GuardKind::kOther:
      break;
  }
  return {};
}

std::string why_recompiled(const analysis::Recompiles& recompiles) {
  return fmt::format(
      "{} has been compiled {} times; the guard that fails is {}{}.",
      place_text(*recompiles.function), recompiles.compiles,
      recompiles.guard_kind == profile::GuardKind::kOther ? "" : "on ",
      guard_text(recompiles));
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::Compilation& compilation) {
  const std::string cost =
      fmt::format("{} compiling{}", cost_text(finding, compilation),
                  compilation.phases
                      ? fmt::format(" ({})", phases_text(*compilation.phases))
                      : "");
  const auto& recompiles = compilation.recompiles;
  const profile::Frame* caller =
      recompiles ? compilation.caller : finding.place;
  const std::string who = caller == nullptr ? "The job" : place_text(*caller);
  Wording words =
      compilation.recompiled_graphs == 0
          ? Wording{fmt::format("{}. {} set that off.", cost, who),
                    "If it is more than a warm-up, TORCH_LOGS=recompiles "
                    "tells why."}
          : Wording{fmt::format("{}. {} keeps recompiling: {} graphs at least.",
                                cost, who, compilation.recompiled_graphs),
                    "TORCH_LOGS=recompiles names the guard that fails; if "
                    "shapes change, pass dynamic=True or pad them."};
  if (!recompiles) return words;
  words.cause += " " + why_recompiled(*recompiles);
  words.advice =
      recompiles->compiles > kWarmUpCompiles ? guard_advice(*recompiles) : "";
  return words;
}

Wording wording(const analysis::Finding& finding,
                const analysis::EagerFallback& fallback) {
  const analysis::Recompiles& recompiles = fallback.recompiles;
  const std::string_view advice = guard_advice(recompiles);
  return {
      fmt::format(
          "{} has hit the recompile limit, and now runs eagerly: {}. The guard "
          "that kept failing is {}{}.",
          place_text(*recompiles.function),
          fallback.thread == nullptr
              ? fmt::format("it has {} of GPU work", lost_share_text(finding))
              : fmt::format("{} spent {} there", fallback.thread->name,
                            lost_share_text(finding)),
          recompiles.guard_kind == profile::GuardKind::kOther ? "" : "on ",
          guard_text(recompiles)),
      fmt::format("{}{}If there are only a few variants, raise "
                  "torch._dynamo.config.recompile_limit.",
                  advice, advice.empty() ? "" : " ")};
}

}  // namespace gpuprof::report
