// The functions that begin a phase. In each table the first match counts.
// tests/programs/framework_names.cpp lists each for the test against wheels.
#pragma once

#include <array>

#include "lib/frameworks/frame_rules.h"
#include "lib/frameworks/phases.h"

namespace gpuprof::frameworks::phases {

inline constexpr PhaseStart kData = {Phase::kData};
inline constexpr PhaseStart kForward = {Phase::kForward};
inline constexpr PhaseStart kBackward = {Phase::kBackward};
inline constexpr PhaseStart kOptimizer = {Phase::kOptimizer};
inline constexpr PhaseStart kLogging = {Phase::kLogging};
inline constexpr PhaseStart kSave = {Phase::kCheckpoint};
inline constexpr PhaseStart kTrainerSave = {Phase::kCheckpoint,
                                            Framework::kTrainer};
inline constexpr PhaseStart kTrainerEvaluation = {Phase::kEvaluation,
                                                  Framework::kTrainer};
inline constexpr PhaseStart kLightningSave = {Phase::kCheckpoint,
                                              Framework::kLightning};

inline constexpr auto kInPython = std::to_array<PythonRule<PhaseStart>>({
    {"torch/nn/modules/module.py", "_call_impl", kForward},
    {"torch/nn/modules/module.py", "_wrapped_call_impl", kForward},
    {"torch/nn/functional.py", "", kForward},
    {"torch/autograd/__init__.py", "backward", kBackward},
    {"torch/autograd/__init__.py", "grad", kBackward},
    {"torch/_tensor.py", "backward", kBackward},
    {"torch/utils/data/dataloader.py", "__next__", kData},
    {"torch/utils/data/dataloader.py", "__iter__", kData},
    {"torch/utils/data/_utils/fetch.py", "fetch", kData},
    {"torch/optim/", "", kOptimizer},
    {"torch/amp/grad_scaler.py", "", kOptimizer},
    {"torch/nn/utils/clip_grad.py", "", kOptimizer},
    {"torch/nn/modules/module.py", "zero_grad", kOptimizer},
    {"torch/serialization.py", "save", kSave},
    {"torch/distributed/checkpoint/state_dict_saver.py", "", kSave},
    {"safetensors/torch.py", "save_", kSave},
    {"torch/utils/tensorboard/", "", kLogging},
    {"tqdm/std.py", "refresh", kLogging},
    {"wandb/sdk/wandb_run.py", "log", kLogging},
    {"logging/__init__.py", "_log", kLogging},

    {kTrainerFile, "get_batch_samples", kData},
    {kTrainerFile, "_prepare_inputs", kData},
    {kTrainerFile, "compute_loss", kForward},
    {kTrainerFile, "_save_checkpoint", kTrainerSave},
    {kTrainerFile, "_evaluate", kTrainerEvaluation},
    {kTrainerFile, "evaluat", {Phase::kEvaluation}},
    {kTrainerFile, "save_model", kSave},
    {kTrainerFile, "log", kLogging},
    {"transformers/modeling_utils.py", "save_pretrained", kSave},

    {"accelerate/data_loader.py", "__iter__", kData},
    {"accelerate/accelerator.py", "backward", kBackward},
    {"accelerate/optimizer.py", "", kOptimizer},
    {"accelerate/accelerator.py",
     "save_",
     {Phase::kCheckpoint, Framework::kAccelerate}},
    {"accelerate/accelerator.py", "log", kLogging},
});

// From the package onwards, which has two names.
inline constexpr auto kInLightning = std::to_array<PythonRule<PhaseStart>>({
    {"loops/fetchers.py", "__next__", kData},
    {"strategies/strategy.py", "batch_to_device", kData},
    {"strategies/strategy.py", "training_step", kForward},
    {"core/module.py", "backward", kBackward},
    {"core/module.py", "log", kLogging},
    {"trainer/connectors/logger_connector/logger_connector.py", "log_",
     kLogging},
    {"loops/evaluation_loop.py",
     "run",
     {Phase::kEvaluation, Framework::kLightning}},
    {"callbacks/model_checkpoint.py", "_save_", kLightningSave},
    {"trainer/trainer.py", "save_checkpoint", kSave},
});

// For traces, and for the autograd engine's threads.
inline constexpr auto kByName = std::to_array<NameRule<PhaseStart>>({
    {"enumerate(DataLoader)", "", kData},
    {"nn.Module: ", "", kForward},
    {kEvaluateNode, "", kBackward},
    {"torch::autograd::Engine::evaluate_function", "", kBackward},
    {"Optimizer.", "", kOptimizer},
});

}  // namespace gpuprof::frameworks::phases
