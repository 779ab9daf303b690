// Prints the names in lib/frameworks for test_framework_names.py, one a line:
// the kind of name and its two parts, with tabs between.
#include <iostream>
#include <string>

#include "lib/frameworks/allocator_snapshot.h"
#include "lib/frameworks/collectives/c10d_names.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/dynamo_globals.h"
#include "lib/frameworks/frame_rules.h"
#include "lib/frameworks/memory_names.h"
#include "lib/frameworks/phase_rules.h"
#include "lib/frameworks/thread_pools.h"
#include "lib/frameworks/threads/threading_calls.h"
#include "lib/frameworks/torch/graph_names.h"
#include "lib/frameworks/torch/module_names.h"
#include "lib/frameworks/torch/operator_names.h"
#include "lib/frameworks/torch/tensor_layout.h"
#include "lib/frameworks/torch/training_state.h"

namespace {

using namespace gpuprof::frameworks;

void print(std::string_view kind, std::string_view first,
           std::string_view second = {}) {
  std::cout << kind << '\t' << first << '\t' << second << '\n';
}

void print_all(std::string_view kind, const auto& names) {
  for (const std::string_view name : names) print(kind, name);
}

void print_functions(const auto& functions) {
  for (const auto& [file, name] : functions) print("function", file, name);
}

void print_python_rules(const auto& rules, std::string_view package = {}) {
  for (const auto& rule : rules) {
    print("function prefix", std::string(package).append(rule.module),
          rule.prefix);
  }
}

void print_name_rules(std::string_view kind, const auto& rules) {
  for (const auto& rule : rules) print(kind, rule.prefix, rule.part);
}

void print_c10d_names() {
  print("library", c10d::kTorchCudaLibrary);
  print_all("text",
            std::array{c10d::kGetBackend, c10d::kNextGlooTag,
                       c10d::kGetGroupName[0], c10d::kGetGroupDescription[0],
                       c10d::kExportedBackends[0], c10d::kGetSequenceNumber});
  print_all("text", std::array{c10d::kOperatorPrefix, c10d::kNcclBackend,
                               c10d::kRecorderHooks});
  print_all("text", c10d::kRecorderSizeVariables);
  for (const auto& method : c10d::kBackendMethods) print("text", method.symbol);
  for (const auto& [module, name] : {c10d::kGroupNames, c10d::kGroupRanks,
                                     c10d::kWorld, c10d::kTorchVersion}) {
    print("attribute", module, name);
  }
}

void print_compile_names() {
  namespace names = gpuprof::frameworks::compile;
  print("module", names::kWrapperFile);
  for (const auto& [module, name] :
       {names::kGuardFailures, names::kGraphBreaks, names::kMetrics,
        names::kCounters, names::kOriginalCode, names::kCompileCounts}) {
    print("attribute", module, name);
  }
  print_all("text", std::array{names::kCleanupManager.name,
                               names::kEntries,
                               names::kInstance,
                               names::kGlobalScope,
                               names::kGlobalName,
                               names::kBreakReason,
                               names::kBreakStack,
                               names::kCompileId,
                               names::kFailType,
                               names::kFailReason,
                               names::kFailFile,
                               names::kFailLine,
                               names::kUnsupported,
                               names::kRefusals,
                               names::kGraphGlobal,
                               names::kResumePrefix.substr(
                                   0, names::kResumePrefix.size() - 1),
                               names::kOldResumePrefix,
                               names::kGraphClass,
                               names::kGraphKey,
                               names::kGraphWrapper,
                               names::kGraphLineMap,
                               names::kGraphNodes,
                               names::kAutogradClass,
                               names::kOperatorClass,
                               names::kSubmodules,
                               names::kLimitValue,
                               names::kGuardStack,
                               names::kBranchBreak,
                               names::kUnresumedBreak,
                               names::kKernelCall,
                               names::kOperatorCall,
                               names::kTuningBlock});
  print("text", names::kLimitReason);
  print_all("text", names::kShapeWords);
  print_all("text", names::kViewOperators);
}

}  // namespace

int main() {
  print_compile_names();
  print_all("library", std::array{kC10Library, kC10CudaLibrary,
                                  kTorchCpuLibrary, kCudaDriverLibrary});
  print_all("c10 export", std::array{kAllocCpu, kFreeCpu, kReportCpuOutOfMemory,
                                     kReportMemoryUsage, kReportOutOfMemory,
                                     kMemoryProfilingEnabled});
  print_all("text", std::array{kAutogradThread, kTracebackRankPrefix,
                               kFxGraphFile, kInductorCacheFolder.substr(1)});
  print_all("text", std::array{kPytorchProcess, kCuptiPythonModule,
                               kSmallSegment, kLargeSegment, kAllocatedBlock,
                               kFreeBlock, kPendingFreeBlock});
  print_all("c10 export", std::array{kUndefinedTensor, kTensorVtable});
  print_all("text", std::array{kAddGlobalCallback, kRemoveCallback,
                               kGetStepCallbacks, kConstructRecordFunction,
                               kDestroyRecordFunction, kRecordFunctionName,
                               kRecordFunctionIsAsync, kRecordFunctionThreadId,
                               kPeekSequenceNumber, kCurrentGraphTask,
                               kIsTensorList, kIsIntList, kIsBoolList});
  print("library", kTorchCudaLibrary);
  print("text", kCudaRuntimeLibrary);
  print_all("text", std::array{kAddThreadCallback, kBeginCapture, kEndCapture,
                               kInstantiateGraph, kInstantiateGraphWithFlags,
                               kDestroyGraph, kDestroyExecutableGraph});
  print("function", kModuleEntry.file, kModuleEntry.name);
  for (const CountedOperator& counted : kCountedOperators) {
    print("text", counted.name);
  }
  print_all("text", std::array{kAllocAction, kFreeRequestedAction,
                               kFreeCompletedAction, kOutOfMemoryAction});
  print_all("text", kReserveActions);
  print_all("text", kReleaseActions);
  print_all("frame", kStackTakers);
  print_all("text",
            std::array{kBuffersAttribute, kOptimizerClass, kOptimizerState,
                       kParameterGroups, kGroupParameters, kTensorBaseClass,
                       kTensorType, kUndefinedTensorType, kStorageType});
  print_all("text", kNcclThreads);
  print_all("text", kCommunicationThreads);
  print_all("text", kOldAnnotationPrefixes);
  for (const auto& [module, name] : {kProfilerEnabledFlag, kSpawnTarget}) {
    print("attribute", module, name);
  }
  print_functions(kAutogradEngineCallers);
  for (const auto& [function, role] : kRoleFunctions) {
    print("function", function.file, function.name);
  }

  for (const auto& [prefix, pool] : kThreadPoolLibraries) {
    print("bundled library", prefix);
  }
  print("text", kCuptiLibrary);
  print_all("library", kAutogradLibraries);
  print_all("text", kAutogradNodeTypes);
  print("function", kModuleCall.file, kModuleCall.name);
  for (const auto& [file, name] : kModelLoaders) print("function", file, name);

  print("function", kCheckpointCall.file, kCheckpointCall.name);
  print_functions(kRecomputations);
  print_all("text",
            std::array{kModuleClass, kModuleListClass, kSubmodulesAttribute,
                       kParametersAttribute, kShardedClass, kShardedPrefix,
                       kTracedModulePrefix});
  for (const auto& [class_name, key] : kModuleWrappers) {
    print("text", class_name.empty() ? key : class_name);
  }

  for (const auto& [function, call] : kBlockingFunctions) {
    print("function", function.file, function.name);
  }
  print_functions(kIdleLoops);
  print_functions(kIdleCalls);
  print_functions(std::array{kForkServerLoop, kProcessBootstrap});
  print_all("text", kNativeHelperThreads);

  print_all("module", kPyTorchModules);
  print_all("module", kTrainerModules);
  print_all("module", kDistributedModules);
  print_all("module", kDatasetsModules);
  print_python_rules(kPythonLandmarks);
  print_python_rules(waits::kInPython);
  print_python_rules(phases::kInPython);
  for (const std::string_view package : kLightningPackages) {
    print_python_rules(kLightningLandmarks, package);
    print_python_rules(phases::kInLightning, package);
  }
  print_name_rules("frame", phases::kByName);
  print_all("frame", kPyTorchNamespaces);
  for (const auto& [prefix, part, landmark] : kAnnotationLandmarks) {
    print("frame", prefix);
    if (!part.empty()) print("text", part);
  }
  for (const auto& [prefix, part, landmark] : kNativeLandmarks) {
    // A trace joins the names of a built-in type and its method.
    print(landmark == Landmark::kAutogradEngineCall ? "method" : "frame",
          prefix, part);
  }
  print_name_rules("frame", waits::kByName);
  print_name_rules("frame", kGpuWork);
  print_c10d_names();
  print_all("frame", kDispatcherPrefixes);
  print_all("frame", std::array{kDistributedNamespace, kAccumulateGrad});
  for (const auto& [prefix, suffix] :
       {kOperatorCall, kOperatorRedispatch, kBackwardNode}) {
    print("frame", prefix, suffix);
  }
}
