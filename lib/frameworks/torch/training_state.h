// Where PyTorch keeps the tensors of models and optimizers.
// tests/programs/framework_names.cpp lists each name for the test against
// wheels.
#pragma once

#include <cstddef>
#include <string_view>

namespace gpuprof::frameworks {

// A dict among a module's attributes.
inline constexpr std::string_view kBuffersAttribute = "_buffers";

inline constexpr std::string_view kOptimizerClass = "Optimizer";
// Among an optimizer's attributes: a dict by parameter, and a list of dicts
// that each have a list of parameters.
inline constexpr std::string_view kOptimizerState = "state";
inline constexpr std::string_view kParameterGroups = "param_groups";
inline constexpr std::string_view kGroupParameters = "params";
// In a parameter's state, or in a group: a number, or a tensor of one.
inline constexpr std::string_view kStepCounter = "step";

// The ending of the name of every Python tensor's base class.
inline constexpr std::string_view kTensorBaseClass = "TensorBase";

// The endings of the mangled names of C++ types, and of their subclasses.
inline constexpr std::string_view kTensorType = "TensorImplE";
inline constexpr std::string_view kUndefinedTensorType = "UndefinedTensorImplE";
inline constexpr std::string_view kStorageType = "StorageImplE";
inline constexpr std::string_view kVersionType = "VersionCounterE";

// A c10::StorageImpl, after the reference counts with which a TensorImpl begins
// too.
namespace storage_fields {
inline constexpr std::ptrdiff_t kData = 0;
inline constexpr std::ptrdiff_t kDevice = 24;  // Its type and its index.
inline constexpr std::ptrdiff_t kSize = 32;
inline constexpr std::ptrdiff_t kEnd = 40;
}  // namespace storage_fields

}  // namespace gpuprof::frameworks
