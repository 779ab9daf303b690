// The names by which we know torch.nn.Module and its wrappers.
// tests/programs/framework_names.cpp lists each for the test against wheels.
#pragma once

#include <array>
#include <string_view>

#include "lib/frameworks/names.h"

namespace gpuprof::frameworks {

inline constexpr std::string_view kModuleClass = "Module";
inline constexpr std::string_view kModuleListClass = "ModuleList";
// Dicts that every module has among its own attributes.
inline constexpr std::string_view kSubmodulesAttribute = "_modules";
inline constexpr std::string_view kParametersAttribute = "_parameters";

// A module that stands in for the submodule under `key`.
struct ModuleWrapper {
  std::string_view class_name;  // Or a base's. Empty: the key alone tells.
  std::string_view key;
};

inline constexpr auto kModuleWrappers = std::to_array<ModuleWrapper>({
    {"", "_orig_mod"},
    {"", "_fsdp_wrapped_module"},
    {"", "_checkpoint_wrapped_module"},
    {"", "_forward_module"},  // Of Lightning.
    {"DistributedDataParallel", "module"},
    {"DataParallel", "module"},
    {"DeepSpeedEngine", "module"},
});

// fully_shard() turns a Block into an FSDPBlock, which has this base.
inline constexpr std::string_view kShardedClass = "FSDPModule";
inline constexpr std::string_view kShardedPrefix = "FSDP";

// Activation checkpointing: the call in the forward pass, and the functions
// that run its work again, without and with use_reentrant.
inline constexpr PythonFunction kCheckpointCall = {"torch/utils/checkpoint.py",
                                                   "checkpoint"};
inline constexpr auto kRecomputations = std::to_array<PythonFunction>({
    {kCheckpointCall.file, "recompute_fn"},
    {kCheckpointCall.file, "backward"},
});

// torch.profiler calls a module "nn.Module: Linear_3", by class and instance.
inline constexpr std::string_view kTracedModulePrefix = "nn.Module: ";

}  // namespace gpuprof::frameworks
