// The names by which the agent follows PyTorch's operators. It is all in this
// header, since the agent links little.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "lib/frameworks/names.h"

namespace gpuprof::frameworks {

// Exports of libtorch_cpu.
inline constexpr const char* kAddGlobalCallback =
    "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE";
inline constexpr const char* kAddThreadCallback =
    "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE";
inline constexpr const char* kRemoveCallback = "_ZN2at14removeCallbackEm";
// It came with the lock that makes those two safe while operators run.
inline constexpr const char* kGetStepCallbacks =
    "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE";
inline constexpr const char* kConstructRecordFunction =
    "_ZN2at14RecordFunctionC1ENS_11RecordScopeE";
inline constexpr const char* kDestroyRecordFunction =
    "_ZN2at14RecordFunctionD1Ev";
inline constexpr const char* kRecordFunctionName =
    "_ZNK2at14RecordFunction4nameEv";
inline constexpr const char* kRecordFunctionIsAsync =
    "_ZNK2at14RecordFunction7isAsyncEv";
inline constexpr const char* kRecordFunctionThreadId =
    "_ZN2at14RecordFunction15currentThreadIdEv";
inline constexpr const char* kPeekSequenceNumber =
    "_ZN2at15sequence_number4peekEv";
inline constexpr const char* kCurrentGraphTask =
    "_ZN5torch8autograd25get_current_graph_task_idEv";
inline constexpr const char* kIsTensorList = "_ZNK3c106IValue12isTensorListEv";
inline constexpr const char* kIsIntList = "_ZNK3c106IValue9isIntListEv";
inline constexpr const char* kIsBoolList = "_ZNK3c106IValue10isBoolListEv";

// The engine's operator around each node, whose name follows.
inline constexpr std::string_view kEvaluateNode =
    "autograd::engine::evaluate_function";

// Its first local is the module, and never a cell.
inline constexpr PythonFunction kModuleEntry = {"torch/nn/modules/module.py",
                                                "_wrapped_call_impl"};

// How an operator's floating-point operations follow from its inputs.
enum class FlopRule : std::uint8_t {
  kProduct,
  kConvolution,
  kConvolutionBackward,
  kAttention,
  kAttentionBackward,
};

struct CountedOperator {
  std::string_view name;
  FlopRule rule;
  std::uint8_t first;  // The first input that the rule takes.
};

// Others, such as aten::linear and aten::conv2d, call one of these.
inline constexpr auto kCountedOperators = std::to_array<CountedOperator>({
    {"aten::mm", FlopRule::kProduct, 0},
    {"aten::bmm", FlopRule::kProduct, 0},
    {"aten::_scaled_mm", FlopRule::kProduct, 0},
    {"aten::addmm", FlopRule::kProduct, 1},
    {"aten::addmm_", FlopRule::kProduct, 1},
    {"aten::_addmm_activation", FlopRule::kProduct, 1},
    {"aten::baddbmm", FlopRule::kProduct, 1},
    {"aten::baddbmm_", FlopRule::kProduct, 1},
    {"aten::convolution", FlopRule::kConvolution, 0},
    {"aten::_convolution", FlopRule::kConvolution, 0},
    {"aten::convolution_backward", FlopRule::kConvolutionBackward, 0},
    {"aten::_scaled_dot_product_flash_attention", FlopRule::kAttention, 0},
    {"aten::_scaled_dot_product_flash_attention_for_cpu", FlopRule::kAttention,
     0},
    {"aten::_scaled_dot_product_efficient_attention", FlopRule::kAttention, 0},
    {"aten::_scaled_dot_product_cudnn_attention", FlopRule::kAttention, 0},
    {"aten::_scaled_dot_product_flash_attention_backward",
     FlopRule::kAttentionBackward, 1},
    {"aten::_scaled_dot_product_flash_attention_for_cpu_backward",
     FlopRule::kAttentionBackward, 1},
    {"aten::_scaled_dot_product_efficient_attention_backward",
     FlopRule::kAttentionBackward, 1},
    {"aten::_scaled_dot_product_cudnn_attention_backward",
     FlopRule::kAttentionBackward, 1},
});

}  // namespace gpuprof::frameworks
