#include "lib/analysis/evidence/waits.h"

#include <algorithm>
#include <array>

#include "lib/analysis/query/frame_rules.h"
#include "lib/capture/markers.h"

namespace gpuprof::analysis {
namespace {

using WaitKind = Wait::Kind;

struct WaitRule {
  std::string_view where;  // A part of the path, or the beginning of a symbol.
  std::string_view name;  // The beginning of a function, or a part of a symbol.
  WaitKind kind;
  std::string_view shown = {};  // Empty: the frame's own name.
};

constexpr std::string_view kC10d = "torch/distributed/distributed_c10d.py";
constexpr std::string_view kReduction = "gradient reduction";
constexpr std::string_view kSync = "GPU synchronization";
constexpr std::string_view kCopy = "GPU copy";
constexpr std::string_view kLaunch = "GPU launch";

// The first that matches counts.
constexpr auto kPythonWaits = std::to_array<WaitRule>({
    {kC10d, "all_", WaitKind::kCollective},
    {kC10d, "barrier", WaitKind::kCollective},
    {kC10d, "monitored_barrier", WaitKind::kCollective},
    {kC10d, "broadcast", WaitKind::kCollective},
    {kC10d, "gather", WaitKind::kCollective},
    {kC10d, "reduce", WaitKind::kCollective},
    {kC10d, "scatter", WaitKind::kCollective},
    {kC10d, "init_process_group", WaitKind::kCollective},
    {kC10d, "new_group", WaitKind::kCollective},
    {kC10d, "send", WaitKind::kPeer},
    {kC10d, "recv", WaitKind::kPeer},
    {kC10d, "isend", WaitKind::kPeer},
    {kC10d, "irecv", WaitKind::kPeer},
    {kC10d, "batch_isend_irecv", WaitKind::kPeer},
    {"torch/distributed/pipelining/", "_wait_batch_p2p", WaitKind::kPeer,
     "recv"},
    {"torch/distributed/_functional_collectives.py", "wait_tensor",
     WaitKind::kCollective},
    {"torch/distributed/utils.py", "_verify_param_shape",
     WaitKind::kCollective},
    {"torch/distributed/utils.py", "_sync_params_and_buffers",
     WaitKind::kCollective, "broadcast"},
    {"torch/nn/parallel/distributed.py", "_distributed_broadcast",
     WaitKind::kCollective, "broadcast"},
    {"torch/autograd/__init__.py", "backward", WaitKind::kBackward},
    {"torch/cuda/", "synchronize", WaitKind::kSync, kSync},
});

// For native frames, and the operators and ranges of PyTorch's traces.
constexpr auto kSymbolWaits = std::to_array<WaitRule>({
    {"c10d::", "RecvWork::wait", WaitKind::kPeer, "recv"},
    {"c10d::", "SendWork::wait", WaitKind::kPeer, "send"},
    {"c10d::recv", "", WaitKind::kPeer, "recv"},
    {"c10d::send", "", WaitKind::kPeer, "send"},
    {"c10d::Reducer::finalize_backward", "", WaitKind::kCollective, kReduction},
    {"c10d::", "Work::wait", WaitKind::kCollective, "a collective"},
    {"c10d::", "WorkNCCL::wait", WaitKind::kCollective, "a collective"},
    {"gloo:recv", "", WaitKind::kPeer},
    {"gloo:send", "", WaitKind::kPeer},
    {"nccl:recv", "", WaitKind::kPeer},
    {"nccl:send", "", WaitKind::kPeer},
    {"gloo::", "", WaitKind::kNone},
    {"gloo:", "", WaitKind::kCollective},
    {"nccl:", "", WaitKind::kCollective},
    {"PMPI_Recv", "", WaitKind::kPeer},
    {"PMPI_Send", "", WaitKind::kPeer},
    {"PMPI_All", "", WaitKind::kCollective},
    {"PMPI_Barrier", "", WaitKind::kCollective},
    {"PMPI_Bcast", "", WaitKind::kCollective},
    {"PMPI_Reduce", "", WaitKind::kCollective},
    {"cu", "Synchronize", WaitKind::kSync, kSync},
    {"hip", "Synchronize", WaitKind::kSync, kSync},
    {"cuda", "Memcpy", WaitKind::kSync, kCopy},
    {"cuMemcpy", "", WaitKind::kSync, kCopy},
    {"hipMemcpy", "", WaitKind::kSync, kCopy},
    {"cudaFree", "", WaitKind::kLaunch, "cudaFree"},
    {"cuMemFree", "", WaitKind::kLaunch, "cudaFree"},
    {"cu", "Launch", WaitKind::kLaunch, kLaunch},
    {"__cudaLaunch", "", WaitKind::kLaunch, kLaunch},
    {"hip", "Launch", WaitKind::kLaunch, kLaunch},
    {"cu", "Memset", WaitKind::kLaunch, kLaunch},
    {"cudaEventRecord", "", WaitKind::kLaunch, kLaunch},
    {"cudaStreamWaitEvent", "", WaitKind::kLaunch, kLaunch},
    // NCCL waits for room in a work queue of its own.
    {"nccl", "", WaitKind::kLaunch, kLaunch},
    {"pnccl", "", WaitKind::kLaunch, kLaunch},
    // PyTorch's callers, since CUDA's own frames often fail to unwind.
    {"at::native::_local_scalar_dense_cuda", "", WaitKind::kSync, kSync},
    {"c10::cuda::", "_synchronize", WaitKind::kSync, kSync},
});

struct WaitSign {
  const WaitRule* rule = nullptr;
  bool is_python = false;
  bool is_own = false;
  bool is_torch = false;
  bool is_distributed = false;
  bool is_native = false;
  bool is_native_loss = false;
  bool is_autograd_root = false;
};

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

template <typename Rules, typename Matches>
const WaitRule* first_of(const Rules& rules, Matches matches) {
  const auto found = std::ranges::find_if(rules, matches);
  return found == rules.end() || found->kind == WaitKind::kNone ? nullptr
                                                                : &*found;
}

WaitSign wait_sign_of(const Frame& frame) {
  WaitSign sign;
  if (frame.kind == Frame::Kind::kPython) {
    sign = {first_of(kPythonWaits,
                     [&](const WaitRule& rule) {
                       return frame.name.starts_with(rule.name) &&
                              has(frame.file, rule.where);
                     }),
            true, is_own_code(frame.file), has(frame.file, "torch/"),
            has(frame.file, "torch/distributed/") ||
                has(frame.file, "torch/nn/parallel/distributed.py")};
  } else if (frame.kind != Frame::Kind::kGpu) {
    sign.rule = first_of(kSymbolWaits, [&](const WaitRule& rule) {
      return frame.name.starts_with(rule.where) && has(frame.name, rule.name);
    });
    sign.is_distributed = frame.name.starts_with("c10d::");
    sign.is_native = frame.kind == Frame::Kind::kNative;
    sign.is_native_loss = frame.is_marker(capture::kNoNativeStack) ||
                          frame.is_marker(capture::kUnwindFailed);
    sign.is_autograd_root =
        frame.name.starts_with("torch::autograd::Engine::thread_init");
  }
  sign.is_distributed |=
      sign.rule != nullptr && sign.rule->kind >= WaitKind::kCollective;
  return sign;
}

}  // namespace

std::vector<Wait> waits_of(const StackTree& stacks) {
  std::vector<WaitSign> signs;
  signs.reserve(stacks.frame_count());
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    signs.push_back(wait_sign_of(stacks.frame(id)));
  }
  std::vector<Wait> all(stacks.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    Wait& wait = all[id] = all[stacks.caller(id)];
    const WaitSign& sign = signs[stacks.top_id(id)];
    wait.is_distributed |= sign.is_distributed;
    wait.has_native |= sign.is_native;
    wait.lacks_native |= sign.is_native_loss;
    wait.in_autograd_thread |= sign.is_autograd_root;
    if (sign.is_python) {
      wait.python = id;
      wait.in_torch = sign.is_torch;
    }
    // A hook, or what pickling an object calls.
    if (sign.is_own && sign.rule == nullptr) wait.kind = WaitKind::kNone;
    // The outermost of a kind has the name that the user knows.
    if (sign.rule != nullptr && sign.rule->kind > wait.kind) {
      wait.kind = sign.rule->kind;
      if (wait.kind == WaitKind::kLaunch) wait.launch = id;
      wait.name = sign.rule->shown.empty()
                      ? std::string_view(stacks.top(id).name)
                      : sign.rule->shown;
    }
  }
  return all;
}

bool is_communication_thread(const Thread& thread) {
  constexpr std::array kWords = {"gloo", "nccl", "NCCL", "tcpstore"};
  return std::ranges::any_of(
      kWords, [&](const char* word) { return has(thread.name, word); });
}

}  // namespace gpuprof::analysis
