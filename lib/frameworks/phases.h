// The parts of a training loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace gpuprof::frameworks {

// Of several in a stack, the highest counts: a closure's forward pass is not
// the optimizer's, and a transform that is a module is not the model's.
enum class Phase : std::uint8_t {
  kOther,
  kOptimizer,
  kForward,
  kBackward,
  kLogging,
  kData,
  kEvaluation,
  kCheckpoint,
};
inline constexpr std::size_t kPhases = 8;

// Whose settings decide how often a phase runs.
enum class Framework : std::uint8_t {
  kNone,
  kTrainer,
  kLightning,
  kAccelerate
};

struct PhaseStart {
  Phase phase = Phase::kOther;
  Framework framework = Framework::kNone;
  bool is_inline = false;  // Only some lines of the function are in the phase.
};

// What the name of a user's function or data suggests: kEvaluation for
// `validate` or `val_loader`, kCheckpoint for `save_checkpoint`, or kOther.
Phase phase_suggested_by(std::string_view names);

}  // namespace gpuprof::frameworks
