// The names by which the agent and the daemon know torch.distributed. It is all
// in this header, since the agent links little.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "lib/frameworks/names.h"

namespace gpuprof::frameworks::c10d {

inline constexpr const char* kTorchCudaLibrary = "libtorch_cuda.so";

// Each collective is an operator whose name begins so.
inline constexpr std::string_view kOperatorPrefix = "c10d::";

// libtorch_cpu calls these through its GOT. The first begins each collective.
inline constexpr const char* kGetBackend =
    "_ZN4c10d12ProcessGroup10getBackendEN3c1010DeviceTypeE";
inline constexpr const char* kNextGlooTag =
    "_ZN4c10d16ProcessGroupGloo7nextTagEv";

// Members of a ProcessGroup that return a string by reference. Builds with the
// old string ABI lack the tag, and PyTorch 2.1 lacks both.
inline constexpr std::array kGetGroupName = {
    "_ZNK4c10d12ProcessGroup12getGroupNameB5cxx11Ev",
    "_ZNK4c10d12ProcessGroup12getGroupNameEv"};
inline constexpr std::array kGetGroupDescription = {
    "_ZNK4c10d12ProcessGroup12getGroupDescB5cxx11Ev",
    "_ZNK4c10d12ProcessGroup12getGroupDescEv"};

// Backends whose vtables are exported. They show where the vtable of any
// backend has each method.
inline constexpr std::array kExportedBackends = {"N4c10d16ProcessGroupGloo",
                                                 "N4c10d16ProcessGroupNCCL"};
// Part of the class name of both backends for NCCL.
inline constexpr std::string_view kNcclBackend = "ProcessGroupNCCL";

// A method's symbol is "_Z", its class as above, and then such a text. Under
// NCCL this one counts only collectives; under Gloo, sends and receives too.
inline constexpr const char* kGetSequenceNumber =
    "25getSequenceNumberForGroupEv";

// A reference to a tensor, to a std::vector of them, or to one of those.
enum class InputForm : std::uint8_t { kTensor, kList, kLists };

struct BackendMethod {
  const char* symbol;
  std::uint8_t
      input;  // Which parameter. Of a receive, the tensor that it fills.
  InputForm form;
  bool names_peer = false;  // In its second parameter.
  bool has_five_parameters = false;
};

inline constexpr auto kBackendMethods = std::to_array<BackendMethod>({
    {"9allreduceERSt6vectorIN2at6TensorESaIS3_EERKNS_16AllreduceOptionsE", 0,
     InputForm::kList},
    {"19allreduce_coalescedERSt6vectorIN2at6TensorESaIS3_EERKNS_"
     "25AllreduceCoalescedOptionsE",
     0, InputForm::kList},
    {"9broadcastERSt6vectorIN2at6TensorESaIS3_EERKNS_16BroadcastOptionsE", 0,
     InputForm::kList},
    {"6reduceERSt6vectorIN2at6TensorESaIS3_EERKNS_13ReduceOptionsE", 0,
     InputForm::kList},
    {.symbol = "4sendERSt6vectorIN2at6TensorESaIS3_EEii",
     .input = 0,
     .form = InputForm::kList,
     .names_peer = true},
    {.symbol = "4recvERSt6vectorIN2at6TensorESaIS3_EEii",
     .input = 0,
     .form = InputForm::kList,
     .names_peer = true},
    {"13recvAnysourceERSt6vectorIN2at6TensorESaIS3_EEi", 0, InputForm::kList},
    {"9allgatherERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_"
     "16AllgatherOptionsE",
     1, InputForm::kList},
    {"19allgather_coalescedERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_"
     "RKNS_16AllgatherOptionsE",
     1, InputForm::kList},
    {"31allgather_into_tensor_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_"
     "16AllgatherOptionsE",
     1, InputForm::kList},
    {"27all_gather_single_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_"
     "16AllgatherOptionsE",
     1, InputForm::kList},
    {"6gatherERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_"
     "13GatherOptionsE",
     1, InputForm::kList},
    {"8alltoallERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_15AllToAllOptionsE", 1,
     InputForm::kList},
    {"31reduce_scatter_tensor_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_"
     "20ReduceScatterOptionsE",
     1, InputForm::kList},
    {"31reduce_scatter_single_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_"
     "20ReduceScatterOptionsE",
     1, InputForm::kList},
    {"15_allgather_baseERN2at6TensorES3_RKNS_16AllgatherOptionsE", 1,
     InputForm::kTensor},
    {"17all_gather_singleERN2at6TensorES3_RKNS_16AllgatherOptionsE", 1,
     InputForm::kTensor},
    {"20_reduce_scatter_baseERN2at6TensorES3_RKNS_20ReduceScatterOptionsE", 1,
     InputForm::kTensor},
    {"21reduce_scatter_singleERN2at6TensorES3_RKNS_20ReduceScatterOptionsE", 1,
     InputForm::kTensor},
    {.symbol = "13alltoall_baseERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_"
               "15AllToAllOptionsE",
     .input = 1,
     .form = InputForm::kTensor,
     .has_five_parameters = true},
    {.symbol = "17all_to_all_singleERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_"
               "15AllToAllOptionsE",
     .input = 1,
     .form = InputForm::kTensor,
     .has_five_parameters = true},
    {"14reduce_scatterERSt6vectorIN2at6TensorESaIS3_EERS1_IS5_SaIS5_EERKNS_"
     "20ReduceScatterOptionsE",
     1, InputForm::kLists},
    {"7scatterERSt6vectorIN2at6TensorESaIS3_EERS1_IS5_SaIS5_EERKNS_"
     "14ScatterOptionsE",
     1, InputForm::kLists},
});

// Dicts by ProcessGroup. A value of the second has the members as its keys.
inline constexpr ModuleAttribute kGroupNames = {
    "torch.distributed.distributed_c10d", "_pg_names"};
inline constexpr ModuleAttribute kGroupRanks = {kGroupNames.module,
                                                "_pg_group_ranks"};
// From 2.15, this attribute of the world holds the flight recorders' writers.
inline constexpr ModuleAttribute kWorld = {kGroupNames.module, "_world"};
inline constexpr std::string_view kRecorderHooks = "_pg_flight_recorder_hooks";

// The first that is set counts, and zero turns the flight recorder off.
inline constexpr std::array kRecorderSizeVariables = {
    "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"};
inline constexpr ModuleAttribute kTorchVersion = {"torch.version",
                                                  "__version__"};

}  // namespace gpuprof::frameworks::c10d
