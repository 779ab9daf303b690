#include "lib/analysis/evidence/stack_facts.h"

#include <array>

#include "lib/analysis/query/frame_rules.h"
#include "lib/capture/markers.h"

namespace gpuprof::analysis {
namespace {

enum class Sign {
  kNone,
  kLoader,
  kFetch,
  kWorkerLoop,
  kImport,
  kStepMark,
  kOptimizer,
  kBackward,
  kDynamo,
  kGraph,
  kAotAutograd,
  kInductorEntry,
  kInductor,
  kBackend,
  kGc,
  kPartial,
};

struct Rule {
  std::string_view file;  // A part of the path.
  std::string_view name;  // The beginning of it.
  Sign sign;
};

// The first that matches counts.
constexpr auto kPythonRules = std::to_array<Rule>({
    {"torch/utils/data/dataloader.py", "__next__", Sign::kLoader},
    {"torch/utils/data/dataloader.py", "__iter__", Sign::kLoader},
    {"torch/utils/data/_utils/fetch.py", "fetch", Sign::kFetch},
    {"torch/utils/data/_utils/worker.py", "_worker_loop", Sign::kWorkerLoop},
    {"importlib._bootstrap", "_find_and_load", Sign::kImport},
    // Every optimizer's step() is wrapped in this one.
    {"torch/optim/optimizer.py", "wrapper", Sign::kOptimizer},
    {"torch/autograd/__init__.py", "backward", Sign::kBackward},
    {"torch/_dynamo/convert_frame.py", "_compile", Sign::kDynamo},
    {"torch/_dynamo/output_graph.py", "call_user_compiler", Sign::kGraph},
    {"torch/_functorch/aot_autograd.py", "", Sign::kAotAutograd},
    {"torch/_functorch/_aot_autograd/", "", Sign::kAotAutograd},
    {"torch/_functorch/partitioners.py", "", Sign::kAotAutograd},
    // A backward graph is compiled when it first runs, outside Dynamo.
    {"torch/_inductor/compile_fx.py", "compile_fx", Sign::kInductorEntry},
    {"torch/_inductor/cpp_builder.py", "", Sign::kBackend},
    {"torch/_inductor/async_compile.py", "wait", Sign::kBackend},
    {"torch/_inductor/codecache.py", "wait", Sign::kBackend},
    {"triton/compiler/", "", Sign::kBackend},
    {"torch/_inductor/", "", Sign::kInductor},
});

// PyTorch's own annotations, for traces without stacks.
constexpr auto kRangeRules = std::to_array<Rule>({
    {"", "enumerate(DataLoader)", Sign::kLoader},
    {"", "ProfilerStep#", Sign::kStepMark},
    {"", "Optimizer.step#", Sign::kOptimizer},
    {"", "_compile.compile_inner", Sign::kDynamo},
    {"", "entire_frame_compile", Sign::kDynamo},
    {"", "OutputGraph.call_user_compiler", Sign::kGraph},
    {"", "backend_compile", Sign::kGraph},
    {"", "create_aot_dispatcher_function", Sign::kAotAutograd},
    {"", "compile_fx_inner", Sign::kInductorEntry},
    {"", "inductor_compile", Sign::kInductorEntry},
    {"", "async_compile.wait", Sign::kBackend},
});

template <typename Rules>
Sign first_match(const Rules& rules, const Frame& frame) {
  for (const Rule& rule : rules) {
    if (frame.name.starts_with(rule.name) &&
        frame.file.find(rule.file) != std::string::npos) {
      return rule.sign;
    }
  }
  return Sign::kNone;
}

Sign sign_of(const Frame& frame) {
  if (frame.kind == Frame::Kind::kPython) {
    return first_match(kPythonRules, frame);
  }
  if (frame.kind == Frame::Kind::kRange) return first_match(kRangeRules, frame);
  if (frame.is_marker(capture::kGc)) return Sign::kGc;
  return frame.is_marker(capture::kUnsettled) ||
                 frame.is_marker(capture::kTruncated) ||
                 frame.is_marker(capture::kLaunchNotSeen)
             ? Sign::kPartial
             : Sign::kNone;
}

void enter(StackFacts& facts, Cause cause) {
  if (facts.cause == cause) return;
  facts.cause = cause;
  facts.entered_from = facts.place;
}

void enter_phase(StackFacts& facts, CompilePhase phase) {
  if (facts.cause == Cause::kCompile) facts.phase = phase;
}

void note_caller(StackFacts& facts) {
  if (!facts.in_optimizer && facts.place_is_own) {
    facts.phase_caller = facts.place;
  }
}

void apply(Sign sign, const Frame& frame, StackFacts& facts) {
  switch (sign) {
    case Sign::kNone:
      break;
    case Sign::kLoader:
      enter(facts, Cause::kDataLoader);
      break;
    case Sign::kFetch:
      facts.fetching = true;
      break;
    case Sign::kWorkerLoop:
      // A forked worker still has its parent's frames.
      facts = {.in_worker_loop = true};
      break;
    case Sign::kImport:
      if (facts.cause == Cause::kPython) enter(facts, Cause::kImport);
      break;
    case Sign::kStepMark:
      facts.step_mark = &frame;
      break;
    case Sign::kOptimizer:
      note_caller(facts);
      facts.in_optimizer = true;
      break;
    case Sign::kBackward:
      note_caller(facts);
      facts.in_backward = true;
      break;
    case Sign::kDynamo:
      enter(facts, Cause::kCompile);
      break;
    case Sign::kGraph:
      facts.compiles_graph = true;
      enter_phase(facts, CompilePhase::kBackend);
      break;
    case Sign::kAotAutograd:
      enter_phase(facts, CompilePhase::kAotAutograd);
      break;
    case Sign::kInductorEntry:
      enter(facts, Cause::kCompile);
      enter_phase(facts, CompilePhase::kInductor);
      break;
    case Sign::kInductor:
      // The compilers are driven through helpers in the same package.
      if (facts.phase == CompilePhase::kAotAutograd) {
        enter_phase(facts, CompilePhase::kInductor);
      }
      break;
    case Sign::kBackend:
      enter_phase(facts, CompilePhase::kBackend);
      break;
    case Sign::kGc:
      // What the compiler, imports and Python's own exit collect is not the
      // user's to reduce.
      if (facts.cause != Cause::kCompile && facts.cause != Cause::kImport &&
          facts.place != nullptr) {
        enter(facts, Cause::kGc);
      }
      break;
    case Sign::kPartial:
      facts.partial = true;
      break;
  }
}

// Such as a comprehension, whose function has the better name.
bool continues_line(const Frame& frame, const Frame* caller) {
  return caller != nullptr && frame.name.starts_with('<') &&
         frame.line == caller->line && frame.file == caller->file;
}

void move_place(const Frame& frame, bool is_own, StackFacts& facts) {
  if (is_own) {
    if (!continues_line(frame, facts.place)) facts.place = &frame;
    facts.place_is_own = true;
    // A whole program may run as its module is imported.
    if (facts.cause == Cause::kImport) facts.cause = Cause::kPython;
    return;
  }
  const bool has_line =
      facts.place != nullptr && facts.place->kind == Frame::Kind::kPython;
  if (frame.kind == Frame::Kind::kPython
          ? !facts.place_is_own
          : frame.kind == Frame::Kind::kOperator && !has_line) {
    facts.place = &frame;
  }
}

}  // namespace

std::vector<StackFacts> facts_of(const StackTree& stacks) {
  std::vector<std::pair<Sign, bool>> frames;
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    frames.emplace_back(sign_of(frame), frame.kind == Frame::Kind::kPython &&
                                            is_own_code(frame.file));
  }
  std::vector<StackFacts> all(stacks.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    StackFacts& facts = all[id] = all[stacks.caller(id)];
    const auto [sign, is_own] = frames[stacks.top_id(id)];
    apply(sign, stacks.top(id), facts);
    move_place(stacks.top(id), is_own, facts);
  }
  return all;
}

}  // namespace gpuprof::analysis
