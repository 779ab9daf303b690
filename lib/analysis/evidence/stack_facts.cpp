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

void enter_phase(StackFacts& facts, CompilePhase phase) {
  if (facts.cause == Cause::kCompile) facts.phase = phase;
}

void note_caller(StackFacts& facts) {
  if (!facts.in_optimizer && facts.place_is_own) {
    facts.phase_caller = facts.place;
  }
}

void apply_landmark(const Frame& frame, StackFacts& facts) {
  switch (frame.traits.landmark) {
    case Landmark::kNone:
    case Landmark::kAutogradEngineCall:
    case Landmark::kAutogradThreadRoot:
    case Landmark::kAutogradNode:
      break;
    case Landmark::kDataLoader:
      enter(facts, Cause::kDataLoader);
      break;
    case Landmark::kDatasetFetch:
      facts.fetching = true;
      break;
    case Landmark::kWorkerLoop:
      // A forked worker still has its parent's frames.
      facts = {.in_worker_loop = true};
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
      facts.in_backward = true;
      break;
    case Landmark::kDynamo:
      enter(facts, Cause::kCompile);
      break;
    case Landmark::kGraphBackendCall:
      facts.compiles_graph = true;
      enter_phase(facts, CompilePhase::kBackend);
      break;
    case Landmark::kAotAutograd:
      enter_phase(facts, CompilePhase::kAotAutograd);
      break;
    case Landmark::kInductorEntry:
      enter(facts, Cause::kCompile);
      enter_phase(facts, CompilePhase::kInductor);
      break;
    case Landmark::kInductor:
      // The compilers are driven through helpers in the same package.
      if (facts.phase == CompilePhase::kAotAutograd) {
        enter_phase(facts, CompilePhase::kInductor);
      }
      break;
    case Landmark::kCodeCompiler:
      enter_phase(facts, CompilePhase::kBackend);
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

void move_place(const Frame& frame, StackFacts& facts) {
  if (frame.traits.is_own) {
    if (!continues_line(frame, facts.place)) facts.place = &frame;
    facts.place_is_own = true;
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
  if (frame.kind == Frame::Kind::kMarker) apply_marker(frame, facts);
  apply_landmark(frame, facts);
  move_place(frame, facts);
}

}  // namespace

StackFold<StackFacts> facts_of(const StackTree& stacks) {
  return {stacks, extend_facts};
}

}  // namespace gpuprof::analysis
