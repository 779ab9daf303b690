#include "lib/analysis/evidence/stack_facts.h"

#include "lib/capture/markers.h"

namespace gpuprof::analysis {
namespace {

using frameworks::Landmark;

void enter(StackFacts& facts, Cause cause) {
  if (facts.cause == cause) return;
  facts.cause = cause;
  facts.entered_from = facts.place;
}

void enter_compile_phase(StackFacts& facts, CompilePhase phase) {
  if (facts.cause == Cause::kCompile) facts.compile_phase = phase;
}

void note_caller(StackFacts& facts) {
  if (!facts.in_optimizer && facts.place != nullptr &&
      facts.place->traits.relevance() > 0) {
    facts.step_caller = facts.place;
  }
}

void apply_landmark(const Frame& frame, StackFacts& facts) {
  switch (frame.traits.landmark) {
    case Landmark::kNone:
    case Landmark::kAutogradEngineCall:
    case Landmark::kAutogradThreadRoot:
    case Landmark::kAutogradNode:
    case Landmark::kBackwardOf:
    case Landmark::kTrainerLoop:
      break;
    case Landmark::kDataLoader:
      enter(facts, Cause::kDataLoader);
      break;
    case Landmark::kDatasetFetch:
      facts.loader = LoaderPart::kFetching;
      break;
    case Landmark::kLoaderWithoutWorkers:
      enter(facts, Cause::kDataLoader);
      facts.loader = LoaderPart::kFetching;
      break;
    case Landmark::kPinning:
      if (!facts.in_pinning_loop) facts.loader = LoaderPart::kFetching;
      break;
    case Landmark::kLoaderSampler:
      facts.loader = LoaderPart::kSampling;
      break;
    case Landmark::kLoaderStart:
      facts.loader = LoaderPart::kStarting;
      break;
    case Landmark::kPinningLoop:
      facts.in_pinning_loop = true;
      facts.loader = LoaderPart::kReceiving;
      break;
    case Landmark::kProcessQueueGet:
      if (facts.loader == LoaderPart::kWaiting) {
        facts.loader = LoaderPart::kReceiving;
      }
      facts.awaits_work = true;
      break;
    case Landmark::kSelect:
      if (facts.loader == LoaderPart::kReceiving) {
        facts.loader = LoaderPart::kWaiting;
      }
      facts.awaits_work = true;
      break;
    case Landmark::kWaitForWork:
      facts.awaits_work = true;
      break;
    case Landmark::kEventLoop:
    case Landmark::kNotebookCell:
      // Jupyter runs a cell in its event loop, where nobody minds that it
      // blocks.
      facts.in_event_loop = frame.traits.landmark == Landmark::kEventLoop;
      facts.callback = nullptr;
      break;
    case Landmark::kShutdown:
      facts.in_shutdown = true;
      break;
    case Landmark::kClosure:
      facts.in_optimizer = false;
      break;
    case Landmark::kWorkerLoop:
      facts = {.in_worker_loop = true};
      break;
    case Landmark::kProcessStart:
      facts = {.place = facts.place, .place_is_own = facts.place_is_own};
      break;
    case Landmark::kImport:
      if (facts.cause == Cause::kPython) enter(facts, Cause::kImport);
      break;
    case Landmark::kProfilerStep:
      facts.step_mark = &frame;
      break;
    case Landmark::kOptimizerStep:
      note_caller(facts);
      facts.in_optimizer = true;
      break;
    case Landmark::kBackward:
      note_caller(facts);
      facts.in_optimizer = false;
      facts.in_backward = true;
      break;
    case Landmark::kDynamo:
      enter(facts, Cause::kCompile);
      break;
    case Landmark::kGraphBackendCall:
      facts.compiles_graph = true;
      enter_compile_phase(facts, CompilePhase::kBackend);
      break;
    case Landmark::kAotAutograd:
      enter_compile_phase(facts, CompilePhase::kAotAutograd);
      break;
    case Landmark::kInductorEntry:
      enter(facts, Cause::kCompile);
      enter_compile_phase(facts, CompilePhase::kInductor);
      break;
    case Landmark::kInductor:
      // The compilers are driven through helpers in the same package.
      if (facts.compile_phase == CompilePhase::kAotAutograd) {
        enter_compile_phase(facts, CompilePhase::kInductor);
      }
      break;
    case Landmark::kCodeCompiler:
      enter_compile_phase(facts, CompilePhase::kBackend);
      break;
  }
}

void apply_marker(const Frame& frame, StackFacts& facts) {
  facts.partial |= frame.name == capture::kUnsettled ||
                   frame.name == capture::kTruncated ||
                   frame.name == capture::kLaunchNotSeen;
  // What the compiler, imports and Python's own exit collect is not the user's
  // to reduce.
  if (frame.name == capture::kGc && facts.cause != Cause::kCompile &&
      facts.cause != Cause::kImport && facts.place != nullptr) {
    enter(facts, Cause::kGc);
  }
}

// Such as a comprehension, whose function has the better name.
bool continues_line(const Frame& frame, const Frame* caller) {
  return caller != nullptr && frame.name.starts_with('<') &&
         frame.line == caller->line && frame.file == caller->file;
}

void apply_phase(const Frame& frame, StackFacts& facts) {
  const Phase phase = phase_beneath(frame, facts.phase);
  if (phase == facts.phase) return;
  facts.phase = phase;
  facts.framework = frame.traits.starts.framework;
  // The user's line that asks for the phase, or else the phase's own function.
  facts.phase_start = facts.place_is_own && !frame.traits.starts.is_inline
                          ? facts.place
                          : &frame;
  if (phase == Phase::kForward) facts.in_optimizer = false;
  if (phase == Phase::kCheckpoint) enter(facts, Cause::kCheckpoint);
}

void note_callback(const Frame& frame, StackFacts& facts) {
  if (facts.in_event_loop && !frame.traits.runs_loop() &&
      frame.traits.relevance() > (facts.callback == nullptr
                                      ? 0
                                      : facts.callback->traits.relevance())) {
    facts.callback = &frame;
  }
}

void move_place(const Frame& frame, StackFacts& facts) {
  facts.in_pytorch |= frame.traits.is_pytorch;
  if (frame.traits.runs_loop() && frame.kind == Frame::Kind::kPython) {
    facts.place = nullptr;
    facts.place_is_own = false;
  }
  if (frame.traits.is_own) {
    if (!continues_line(frame, facts.place)) facts.place = &frame;
    facts.place_is_own = true;
    facts.in_pytorch = facts.awaits_work = false;
    // A whole program may run as its module is imported.
    if (facts.cause == Cause::kImport) facts.cause = Cause::kPython;
    return;
  }
  if (facts.place_is_own) return;
  if (facts.place != nullptr && facts.place->traits.is_library &&
      !frame.traits.is_library) {
    return;
  }
  const bool has_line =
      facts.place != nullptr && facts.place->kind == Frame::Kind::kPython;
  if (frame.kind == Frame::Kind::kPython ||
      (frame.kind == Frame::Kind::kOperator && !has_line)) {
    facts.place = &frame;
  }
}

void extend_facts(const StackTree& stacks, StackId stack, StackFacts& facts) {
  const Frame& frame = stacks.top(stack);
  facts.in_forward_stack =
      frame.traits.is_of_forward_stack(facts.in_forward_stack);
  if (facts.in_forward_stack) return;
  if (frame.kind == Frame::Kind::kMarker) apply_marker(frame, facts);
  apply_landmark(frame, facts);
  apply_phase(frame, facts);
  note_callback(frame, facts);
  move_place(frame, facts);
}

}  // namespace

StackFold<StackFacts> facts_of(const StackTree& stacks) {
  return {stacks, extend_facts};
}

}  // namespace gpuprof::analysis
