#include "lib/analysis/time/compile/compiled_code.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "lib/profile/time_limits.h"

namespace gpuprof::analysis {
namespace {

constexpr double kLeastEagerShare = 0.15;
constexpr std::uint64_t kLeastEagerSamples = 10;
constexpr Nanos kLeastEagerGpuTime = 5 * kMillisecond;

// The innermost call in generated code that a stack is in.
struct GeneratedCall {
  bool is_in_one = false;
  FrameId call = 0;
  std::optional<FrameId> line = {};
};

void follow_generated(const StackTree& stacks, StackId stack,
                      GeneratedCall& call) {
  const Frame& frame = stacks.top(stack);
  if (frame.traits.is_generated && !call.line) {
    call = {true, stacks.top_id(stack)};
  } else if (call.is_in_one && frame.kind == Frame::Kind::kPython &&
             frame.inlined) {
    call.line = stacks.top_id(stack);
  }
}

void add_to(HostAndGpuTime& sum, const HostAndGpuTime& part) {
  sum.host = bounded(sum.host + part.host);
  sum.gpu = bounded(sum.gpu + part.gpu);
}

// Sums up one process's samples and events.
class CompiledTally {
 public:
  CompiledTally(const Evidence& evidence, std::size_t process)
      : evidence_(evidence), stacks_(evidence.profile().stacks) {
    code_.process = process;
    const auto& states = evidence.profile().compiled.states;
    if (const auto state = states.find(process); state != states.end()) {
      add_functions(state->second);
      add_breaks(state->second);
    }
  }

  void add(std::uint32_t thread, StackId stack, const GeneratedCall& call,
           const HostAndGpuTime& time, std::uint64_t samples) {
    add_to(by_thread_[thread], time);
    add_to(code_.whole, {0, time.gpu});
    if ((!call.is_in_one && at_limit_.empty()) ||
        evidence_.facts(stack).cause == Cause::kCompile) {
      return;
    }
    if (call.is_in_one) add_to(code_.generated, time);
    if (call.line) {
      add_to(code_.with_line, time);
      add_to(by_call_[{call.call, *call.line}], time);
    }
    if (const auto index = eager_function(stack)) {
      CompiledCode::Function& function = code_.functions[*index];
      add_to(function.eager, time);
      function.eager_samples += samples;
      Nanos& in_thread = eager_by_thread_[{*index, thread}];
      in_thread = bounded(in_thread + time.host);
      if (in_thread <= function.in_eager_thread) return;
      function.in_eager_thread = in_thread;
      function.eager_thread = &evidence_.profile().threads[thread];
    }
  }

  CompiledCode finish() && {
    for (const auto& [thread, time] : by_thread_) {
      code_.whole.host = std::max(code_.whole.host, time.host);
    }
    add_fused_kernels();
    std::ranges::stable_sort(code_.functions, std::greater(),
                             [](const CompiledCode::Function& function) {
                               return function.recompiles.compiles;
                             });
    return std::move(code_);
  }

 private:
  using FunctionKey = std::tuple<std::string_view, std::string_view, int>;

  static FunctionKey key_of(const Frame& frame) {
    return {frame.file, frame.name, frame.function_line};
  }

  const Frame* place_in(StackId stack) const {
    return evidence_.facts(stack).place;
  }

  void add_functions(const CompileState& state) {
    for (const CompileState::Function& function : state.functions) {
      const Frame& frame = stacks_.top(function.stack);
      if (function.hit_limit) at_limit_[key_of(frame)] = code_.functions.size();
      code_.functions.push_back(
          {{&frame, function.compiles, function.guard_kind, function.guard,
            place_in(function.guard_stack)},
           function.compiles - function.compiles_before,
           function.hit_limit});
    }
  }

  void add_breaks(const CompileState& state) {
    std::set<std::tuple<std::string_view, int, std::string_view>> listed;
    for (const CompileState::GraphBreak& one : state.breaks) {
      for (const FrameId id : stacks_.frames(one.stack)) {
        break_lines_.emplace(stacks_.frame(id).file, stacks_.frame(id).line);
      }
      const Frame* place = place_in(one.stack);
      if (place != nullptr &&
          listed.emplace(place->file, place->line, one.reason).second) {
        code_.breaks.push_back({place, one.reason, one.skips_function});
      }
    }
    std::ranges::stable_sort(code_.breaks, std::greater(),
                             [](const CompiledCode::GraphBreak& one) {
                               return one.place->traits.relevance();
                             });
  }

  // The code that Dynamo makes for a function has that function's name, but
  // does its work in graphs, beneath a wrapper. So a function runs eagerly
  // where it is beneath the innermost wrapper, except at its graph breaks.
  std::optional<std::size_t> eager_function(StackId stack) const {
    if (at_limit_.empty() || evidence_.facts(stack).partial) return {};
    std::optional<std::size_t> outermost;
    for (; stack != kEmptyStack; stack = stacks_.caller(stack)) {
      const Frame& frame = stacks_.top(stack);
      if (frame.traits.wraps_compiled) return outermost;
      if (frame.kind != Frame::Kind::kPython || frame.inlined) continue;
      const auto found = at_limit_.find(key_of(frame));
      if (found != at_limit_.end() &&
          !break_lines_.contains({frame.file, frame.line})) {
        outermost = found->second;
      }
    }
    return std::nullopt;
  }

  // A kernel that each layer calls is listed once.
  void add_fused_kernels() {
    const auto& fused = evidence_.profile().compiled.fused_kernels;
    std::map<std::pair<FrameId, std::vector<FrameId>>, std::size_t> listed;
    for (const auto& [call, time] : by_call_) {
      const auto kernel = fused.find(call);
      if (kernel == fused.end()) continue;
      const auto [entry, is_new] =
          listed.try_emplace({call.second, kernel->second.other_lines},
                             code_.fused_kernels.size());
      if (is_new) {
        CompiledCode::Kernel& added = code_.fused_kernels.emplace_back();
        added.name = kernel->second.name;
        added.line = &stacks_.frame(call.second);
        for (const FrameId id : kernel->second.other_lines) {
          added.other_lines.push_back(&stacks_.frame(id));
        }
      }
      add_to(code_.fused_kernels[entry->second].time, time);
    }
    std::ranges::stable_sort(code_.fused_kernels, std::greater(),
                             [](const CompiledCode::Kernel& kernel) {
                               return std::pair(kernel.time.gpu,
                                                kernel.time.host);
                             });
  }

  const Evidence& evidence_;
  const StackTree& stacks_;
  CompiledCode code_;
  std::map<FunctionKey, std::size_t> at_limit_;  // Indices of functions.
  std::set<std::pair<std::string_view, int>> break_lines_;
  std::map<std::uint32_t, HostAndGpuTime> by_thread_;
  std::map<std::pair<std::size_t, std::uint32_t>, Nanos> eager_by_thread_;
  std::map<std::pair<FrameId, FrameId>, HostAndGpuTime> by_call_;
};

bool has_generated_code(const StackTree& stacks) {
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    if (stacks.frame(id).traits.is_generated) return true;
  }
  return false;
}

// A shape comes from the caller, and a value is read at the guard's line.
const Frame* line_to_change(const Recompiles& recompiles,
                            const Frame* otherwise) {
  return recompiles.guard_kind != GuardKind::kShape &&
                 recompiles.guard_line != nullptr &&
                 recompiles.guard_line->traits.is_own
             ? recompiles.guard_line
             : otherwise;
}

std::optional<Finding> eager_fallback(const CompiledCode& code,
                                      const CompiledCode::Function& function) {
  const auto share = [](Nanos part, Nanos whole) {
    return whole == 0 ? 0 : to_seconds(part) / to_seconds(whole);
  };
  const double of_host = function.eager_samples < kLeastEagerSamples
                             ? 0
                             : share(function.in_eager_thread, code.whole.host);
  const double of_gpu = function.eager.gpu < kLeastEagerGpuTime
                            ? 0
                            : share(function.eager.gpu, code.whole.gpu);
  if (std::max(of_host, of_gpu) < kLeastEagerShare) return std::nullopt;
  const bool on_gpu = of_gpu > of_host;
  return Finding{
      .details = EagerFallback{function.recompiles,
                               on_gpu ? nullptr : function.eager_thread},
      .place =
          line_to_change(function.recompiles, function.recompiles.function),
      .lost = on_gpu ? function.eager.gpu : function.in_eager_thread,
      .whole = on_gpu ? code.whole.gpu : code.whole.host};
}

}  // namespace

std::vector<CompiledCode> compiled_code(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  if (profile.compiled.states.empty() && !has_generated_code(profile.stacks)) {
    return {};
  }
  const StackFold<GeneratedCall> calls(profile.stacks, follow_generated);
  std::map<std::size_t, CompiledTally> tallies;
  const auto add = [&](const auto& cell, const HostAndGpuTime& time,
                       std::uint64_t samples) {
    const std::size_t process = profile.threads[cell.thread].process;
    if (!evidence.view().is_selected(profile.processes[process])) return;
    tallies.try_emplace(process, evidence, process)
        .first->second.add(cell.thread, cell.stack, calls[cell.stack], time,
                           samples);
  };
  for (const Cell& cell : profile.cells) {
    add(cell, {bounded(cell.time_ns), 0}, cell.samples);
  }
  for (const EventCell& cell : profile.events) {
    if (profile.event_types[cell.type].source != Source::kGpu) continue;
    add(cell, {0, bounded(cell.time_ns)}, 0);
  }
  std::vector<CompiledCode> all;
  for (auto& [process, tally] : tallies) {
    CompiledCode code = std::move(tally).finish();
    if (!code.functions.empty() || !code.breaks.empty() ||
        code.generated.host > 0 || code.generated.gpu > 0) {
      all.push_back(std::move(code));
    }
  }
  return all;
}

void add_compile_findings(const Profile& profile,
                          std::span<const CompiledCode> compiled,
                          std::vector<Finding>& findings) {
  for (const CompiledCode& code : compiled) {
    if (code.functions.empty()) continue;
    const Process* process = &profile.processes[code.process];
    const CompiledCode::Function& busiest = *std::ranges::max_element(
        code.functions, {}, &CompiledCode::Function::compiles_in_capture);
    for (Finding& finding : findings) {
      auto* compilation = std::get_if<Compilation>(&finding.details);
      if (compilation == nullptr || finding.process != process ||
          busiest.compiles_in_capture == 0) {
        continue;
      }
      compilation->recompiles = busiest.recompiles;
      compilation->caller = finding.place;
      finding.place = line_to_change(busiest.recompiles, finding.place);
    }
    for (const CompiledCode::Function& function : code.functions) {
      if (std::optional<Finding> finding = eager_fallback(code, function)) {
        finding->process = process;
        findings.push_back(std::move(*finding));
      }
    }
  }
}

}  // namespace gpuprof::analysis
