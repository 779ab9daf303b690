#include "lib/analysis/evidence/waits.h"

#include "lib/capture/markers.h"

namespace gpuprof::analysis {
namespace {

void extend_wait(const StackTree& stacks, StackId id, Wait& wait) {
  const Frame& frame = stacks.top(id);
  const frameworks::FrameClass& traits = frame.traits;
  wait.in_forward_stack = traits.is_of_forward_stack(wait.in_forward_stack);
  if (wait.in_forward_stack) return;
  wait.is_distributed |= traits.is_distributed;
  wait.has_native |= frame.kind == Frame::Kind::kNative;
  wait.lacks_native |= frame.is_marker(capture::kNoNativeStack) ||
                       frame.is_marker(capture::kUnwindFailed);
  wait.in_autograd_thread |=
      traits.landmark == frameworks::Landmark::kAutogradThreadRoot;
  if (frame.kind == Frame::Kind::kPython) {
    wait.python = id;
    wait.in_torch = traits.is_pytorch;
  }
  // The user's code can run within a waiting call: a hook, or pickling.
  if (traits.is_own && traits.wait == nullptr) wait.kind = Wait::Kind::kNone;
  // The outermost of a kind has the name that the user knows.
  if (traits.wait != nullptr && traits.wait->kind > wait.kind) {
    wait.kind = traits.wait->kind;
    wait.call = &frame;
    if (wait.kind == Wait::Kind::kLaunch) wait.launch = id;
  }
}

}  // namespace

StackFold<Wait> waits_of(const StackTree& stacks) {
  return {stacks, extend_wait};
}

CallName Wait::name() const {
  if (call == nullptr) return {};
  const frameworks::WaitingCall& known = *call->traits.wait;
  if (known.action != frameworks::WaitAction::kNamedCall) return {known.action};
  return {known.action,
          known.alias.empty() ? std::string_view(call->name) : known.alias};
}

}  // namespace gpuprof::analysis
