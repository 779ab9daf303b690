// Checkpoints and evaluation in words, with the setting that spaces them out.
#include <fmt/core.h>

#include "lib/report/findings/cost.h"
#include "lib/report/findings/wordings.h"

namespace gpuprof::report {
namespace {

using frameworks::Framework;

std::string phase_cost_text(const analysis::Finding& finding,
                            const analysis::PhaseCost& cost,
                            std::string_view doing) {
  const auto turns = static_cast<Nanos>(cost.turns);
  return fmt::format(
      "{} {}{}: {}.", cost_text(finding, cost), doing, in_place(finding.place),
      turns == 1
          ? fmt::format("once, for {}, which matters only if it comes often",
                        time_text(finding.lost))
          : fmt::format("{} times or more, for up to {} on average", turns,
                        time_text(finding.lost / turns)));
}

std::string_view checkpoint_advice(Framework framework) {
  switch (framework) {
    case Framework::kTrainer:
      return "Raise save_steps in TrainingArguments.";
    case Framework::kLightning:
      return "Raise every_n_train_steps or every_n_epochs of ModelCheckpoint.";
    case Framework::kAccelerate:
      return "Call save_state() or save_model() less often.";
    case Framework::kNone:
      break;
  }
  return "Save less often.";
}

std::string_view evaluation_advice(Framework framework) {
  switch (framework) {
    case Framework::kTrainer:
      return "Raise eval_steps in TrainingArguments, or evaluate on a part of "
             "eval_dataset.";
    case Framework::kLightning:
      return "Raise the Trainer's val_check_interval or "
             "check_val_every_n_epoch, or set limit_val_batches.";
    case Framework::kAccelerate:
    case Framework::kNone:
      break;
  }
  return "Evaluate less often, or on a part of the data.";
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::Checkpoints& checkpoints) {
  return {phase_cost_text(finding, checkpoints, "saving checkpoints"),
          std::string(checkpoint_advice(checkpoints.framework))};
}

Wording wording(const analysis::Finding& finding,
                const analysis::Evaluations& evaluations) {
  return {phase_cost_text(finding, evaluations, "evaluating"),
          std::string(evaluation_advice(evaluations.framework))};
}

}  // namespace gpuprof::report
