#include "cli/analysis/waits.h"

#include <algorithm>
#include <array>

#include "cli/analysis/frame_rules.h"

namespace gpuprof::analysis {
namespace {

using Kind = Wait::Kind;

struct Rule {
  std::string_view where;  // A part of the path, or the beginning of a symbol.
  std::string_view name;  // The beginning of a function, or a part of a symbol.
  Kind kind;
  std::string_view shown = {};  // Empty: the frame's own name.
};

constexpr std::string_view kC10d = "torch/distributed/distributed_c10d.py";
constexpr std::string_view kReduction = "gradient reduction";
constexpr std::string_view kSync = "GPU synchronization";

// The first that matches counts.
constexpr auto kPythonRules = std::to_array<Rule>({
    {kC10d, "all_", Kind::kCollective},
    {kC10d, "barrier", Kind::kCollective},
    {kC10d, "monitored_barrier", Kind::kCollective},
    {kC10d, "broadcast", Kind::kCollective},
    {kC10d, "gather", Kind::kCollective},
    {kC10d, "reduce", Kind::kCollective},
    {kC10d, "scatter", Kind::kCollective},
    {kC10d, "init_process_group", Kind::kCollective},
    {kC10d, "new_group", Kind::kCollective},
    {kC10d, "send", Kind::kPeer},
    {kC10d, "recv", Kind::kPeer},
    {kC10d, "isend", Kind::kPeer},
    {kC10d, "irecv", Kind::kPeer},
    {kC10d, "batch_isend_irecv", Kind::kPeer},
    {"torch/distributed/pipelining/", "_wait_batch_p2p", Kind::kPeer, "recv"},
    {"torch/distributed/_functional_collectives.py", "wait_tensor",
     Kind::kCollective},
    {"torch/distributed/utils.py", "_verify_param_shape", Kind::kCollective},
    {"torch/distributed/utils.py", "_sync_params_and_buffers",
     Kind::kCollective, "broadcast"},
    {"torch/nn/parallel/distributed.py", "_distributed_broadcast",
     Kind::kCollective, "broadcast"},
    {"torch/autograd/__init__.py", "backward", Kind::kBackward},
    {"torch/cuda/", "synchronize", Kind::kSync, kSync},
});

// For native frames, and the operators and ranges of PyTorch's traces.
constexpr auto kSymbolRules = std::to_array<Rule>({
    {"c10d::", "RecvWork::wait", Kind::kPeer, "recv"},
    {"c10d::", "SendWork::wait", Kind::kPeer, "send"},
    {"c10d::recv", "", Kind::kPeer, "recv"},
    {"c10d::send", "", Kind::kPeer, "send"},
    {"c10d::Reducer::finalize_backward", "", Kind::kCollective, kReduction},
    {"c10d::", "Work::wait", Kind::kCollective, "a collective"},
    {"c10d::", "WorkNCCL::wait", Kind::kCollective, "a collective"},
    {"gloo:recv", "", Kind::kPeer},
    {"gloo:send", "", Kind::kPeer},
    {"nccl:recv", "", Kind::kPeer},
    {"nccl:send", "", Kind::kPeer},
    {"gloo::", "", Kind::kNone},
    {"gloo:", "", Kind::kCollective},
    {"nccl:", "", Kind::kCollective},
    {"PMPI_Recv", "", Kind::kPeer},
    {"PMPI_Send", "", Kind::kPeer},
    {"PMPI_All", "", Kind::kCollective},
    {"PMPI_Barrier", "", Kind::kCollective},
    {"PMPI_Bcast", "", Kind::kCollective},
    {"PMPI_Reduce", "", Kind::kCollective},
    {"cu", "Synchronize", Kind::kSync, kSync},
    {"hip", "Synchronize", Kind::kSync, kSync},
    // PyTorch's callers, since CUDA's own frames often fail to unwind.
    {"at::native::_local_scalar_dense_cuda", "", Kind::kSync, kSync},
    {"c10::cuda::", "_synchronize", Kind::kSync, kSync},
});

struct Sign {
  const Rule* rule = nullptr;
  bool is_python = false;
  bool is_own = false;
  bool is_torch = false;
  bool is_distributed = false;
};

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

template <typename Rules, typename Matches>
const Rule* first_of(const Rules& rules, Matches matches) {
  const auto found = std::ranges::find_if(rules, matches);
  return found == rules.end() || found->kind == Kind::kNone ? nullptr : &*found;
}

Sign sign_of(const Frame& frame) {
  Sign sign;
  if (frame.kind == Frame::Kind::kPython) {
    sign = {first_of(kPythonRules,
                     [&](const Rule& rule) {
                       return frame.name.starts_with(rule.name) &&
                              has(frame.file, rule.where);
                     }),
            true, is_own_code(frame.file), has(frame.file, "torch/"),
            has(frame.file, "torch/distributed/") ||
                has(frame.file, "torch/nn/parallel/distributed.py")};
  } else if (frame.kind != Frame::Kind::kGpu) {
    sign.rule = first_of(kSymbolRules, [&](const Rule& rule) {
      return frame.name.starts_with(rule.where) && has(frame.name, rule.name);
    });
    sign.is_distributed = frame.name.starts_with("c10d::");
  }
  sign.is_distributed |=
      sign.rule != nullptr && sign.rule->kind >= Kind::kCollective;
  return sign;
}

}  // namespace

std::vector<Wait> waits_of(const StackTree& stacks) {
  std::vector<Sign> signs;
  signs.reserve(stacks.frame_count());
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    signs.push_back(sign_of(stacks.frame(id)));
  }
  std::vector<Wait> all(stacks.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    Wait& wait = all[id] = all[stacks.caller(id)];
    const Sign& sign = signs[stacks.top_id(id)];
    wait.is_distributed |= sign.is_distributed;
    if (sign.is_python) {
      wait.python = id;
      wait.in_torch = sign.is_torch;
    }
    // A hook, or what pickling an object calls.
    if (sign.is_own && sign.rule == nullptr) wait.kind = Kind::kNone;
    // The outermost of a kind has the name that the user knows.
    if (sign.rule != nullptr && sign.rule->kind > wait.kind) {
      wait.kind = sign.rule->kind;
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
