// The names by which torch.compile's records are found in a live process, and
// the words in them. tests/programs/framework_names.cpp lists each.
#pragma once

#include <array>
#include <string_view>

namespace gpuprof::frameworks::compile {

// Its wrappers are on the stack of every compiled function, and of every graph.
inline constexpr std::string_view kWrapperFile = "torch/_dynamo/eval_frame.py";

// Attributes of the objects of dynamo_globals.h, and keys in them.
inline constexpr std::string_view kEntries = "values";
inline constexpr std::string_view kInstance = "instance";
inline constexpr std::string_view kGlobalScope = "scope";
inline constexpr std::string_view kGlobalName = "name";
inline constexpr std::string_view kBreakReason = "reason";
inline constexpr std::string_view kBreakStack = "user_stack";
inline constexpr std::string_view kCompileId = "compile_id";
inline constexpr std::string_view kFailType = "fail_type";
inline constexpr std::string_view kFailReason = "fail_reason";
inline constexpr std::string_view kFailFile = "fail_user_frame_filename";
inline constexpr std::string_view kFailLine = "fail_user_frame_lineno";
inline constexpr std::string_view kUnsupported = "Unsupported";
inline constexpr std::string_view kRefusals = "unimplemented";

// The beginning of the name of the global that holds a graph.
inline constexpr std::string_view kGraphGlobal = "__compiled_fn";
// Of the function that goes on after a graph break.
inline constexpr std::string_view kResumePrefix = "torch_dynamo_resume_in_";
inline constexpr std::string_view kOldResumePrefix = "<resume in ";  // In 2.1.

// What Inductor has made of one graph. It is what Inductor's cache stores, so
// it is the same after a hit.
inline constexpr std::string_view kGraphClass = "CompiledFxGraph";
inline constexpr std::string_view kGraphKey = "cache_key";
inline constexpr std::string_view kGraphWrapper = "source_code";
inline constexpr std::string_view kGraphLineMap = "cache_linemap";
inline constexpr std::string_view kGraphNodes = "inductor_post_grad_graph_str";
// A class whose attributes hold the forward and the backward graph.
inline constexpr std::string_view kAutogradClass = "CompiledFunction";
// The beginning of the names of callables that never hold one.
inline constexpr std::string_view kOperatorClass = "OpOverload";
// Under DDP, a graph is split into the submodules of a module.
inline constexpr std::string_view kSubmodules = "_modules";

// In the reason of a failed compile.
inline constexpr std::string_view kLimitReason =
    "Dynamo recompile limit exceeded";
inline constexpr std::string_view kLimitValue = "currently set to ";
inline constexpr std::string_view kGuardStack = "User stack trace:";
inline constexpr auto kShapeWords = std::to_array<std::string_view>(
    {"size mismatch", "stride mismatch", ".size()[", ".stride()["});
inline constexpr std::string_view kBranchBreak = "generic_jump";
inline constexpr std::string_view kUnresumedBreak = "step_unsupported";

// In generated code, and in the text of a graph.
inline constexpr std::string_view kKernelCall = "extern_kernels.";
inline constexpr std::string_view kOperatorCall = "torch.ops.";
// It is put before the code once the lines have been numbered.
inline constexpr std::string_view kTuningBlock =
    "Compile-time auto-tuning block";
// They only give another view of a tensor, and so cost nothing.
inline constexpr auto kViewOperators = std::to_array<std::string_view>(
    {"alias", "as_strided", "detach", "expand", "permute", "reshape", "select",
     "slice", "split", "split_with_sizes", "squeeze", "sym_size", "unbind",
     "unsqueeze", "view"});

}  // namespace gpuprof::frameworks::compile
