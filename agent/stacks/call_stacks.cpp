#include "agent/stacks/call_stacks.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "agent/stacks/native_stack.h"
#include "agent/stacks/python.h"
#include "lib/capture/markers.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent {
namespace {

enum class Role : std::uint8_t { kUnknown, kAutograd, kOther };

struct ThisThread {
  std::uint32_t tid = 0;
  Role role = Role::kUnknown;
};
thread_local constinit ThisThread this_thread;

Role find_role(FrameWalker::Found found) {
  std::array<char, 16> name{};
  ::prctl(PR_GET_NAME, name.data());
  // Older releases of PyTorch do not name these threads, but each has a Python
  // thread state that it runs nothing in.
  return std::string_view(name.data())
                     .starts_with(frameworks::kAutogradThread) ||
                 (found == FrameWalker::Found::kNoFrames &&
                  current_tid() != static_cast<std::uint32_t>(::getpid()))
             ? Role::kAutograd
             : Role::kOther;
}

}  // namespace

std::uint32_t current_tid() {
  std::uint32_t& tid = this_thread.tid;
  if (tid == 0) tid = ::syscall(SYS_gettid);
  return tid;
}

void forget_current_tid() { this_thread = {}; }

CallStacks::CallStacks(const Request& request)
    : with_scopes_(request.operators), runtime_(runtime_of(request)) {
  if (!runtime_) return;
  walker_.emplace(*runtime_, request.operators);
  waiter_.emplace(*runtime_);
}

std::span<Scope> CallStacks::prepared_scopes() {
  Scopes* scopes = with_scopes_ ? Scopes::of_this_thread() : nullptr;
  if (scopes == nullptr) return {};
  const std::span<Scope> open = scopes->open();
  scope_stacks_.prepare(open);
  return open;
}

std::uint32_t CallStacks::intern_python(Tables& tables, Nanos time,
                                        Caller caller,
                                        FrameWalker::Extent extent) {
  if (!walker_ || !waiter_) return 0;
  const std::span<Scope> scopes = prepared_scopes();
  // No frame moves while the operator that it has called runs.
  const bool is_frozen =
      !scopes.empty() && scopes.back().call.kind != Scope::Kind::kRange &&
      scopes.back().call.anchor == walker_->frames().anchor();
  if (is_frozen) {
    if (const auto known = scope_stacks_.known_stack(tables, scopes)) {
      return known;
    }
  }
  const FrameWalker::Found found = walker_->walk(scopes);
  if (caller == Caller::kAnyCode && !is_frozen) walker_->distrust_jit();
  ThisThread& thread = this_thread;
  if (thread.role == Role::kUnknown && caller == Caller::kFramework) {
    thread.role = find_role(found);
  }
  std::uint32_t stack = 0;
  if (thread.role == Role::kAutograd) {
    stack = waiter_->intern(
        tables, time,
        scopes.empty() ? kNoGraphTask : scopes.front().call.graph_task);
  } else if (found == FrameWalker::Found::kFrames &&
             caller == Caller::kFramework) {
    waiter_->invalidate();
  }
  if (found != FrameWalker::Found::kFrames) {
    if (scopes.empty()) return stack;
    if (stack == 0) stack = tables.with_marker(0, capture::kNoPythonFrames);
  }
  stack = walker_->intern(tables, scope_stacks_, stack, extent);
  if (is_frozen && thread.role != Role::kUnknown) {
    scope_stacks_.remember(tables, scopes, stack);
  }
  return stack;
}

std::uint32_t CallStacks::intern_range(Tables& tables, Nanos time) {
  const std::span<Scope> scopes = prepared_scopes();
  if (!walker_ || scopes.empty()) return 0;
  Scope::Call& range = scopes.back().call;
  // One that C++ enters within an operator is where it belongs.
  const bool is_in_operator =
      scopes.size() > 1 &&
      scopes[scopes.size() - 2].call.anchor == range.anchor;
  if (range.kind == Scope::Kind::kRange && !is_in_operator) {
    range.anchor = walker_->entering_frame();
  }
  return intern_python(tables, time, Caller::kFramework,
                       FrameWalker::Extent::kToLastScope);
}

bool CallStacks::is_tied_to_forward() {
  const std::span<Scope> scopes = prepared_scopes();
  return !scopes.empty() && scopes.back().call.forward != 0;
}

void CallStacks::note_forward(Tables& tables, NodeId first, std::uint64_t end,
                              Nanos time) {
  if (!scope_stacks_.lacks_forward(first, end)) return;
  scope_stacks_.set_forward(first, end,
                            intern_python(tables, time, Caller::kFramework,
                                          FrameWalker::Extent::kWhole));
}

std::uint32_t CallStacks::intern_current(Tables& tables,
                                         std::span<const Address> native,
                                         Nanos time, Caller caller) {
  std::uint32_t stack =
      intern_python(tables, time, caller, FrameWalker::Extent::kWhole);
  if (native.size() == NativeStack::kMaxFrames) {
    stack = tables.with_marker(stack, capture::kTruncated);
  }
  for (auto pc = native.rbegin(); pc != native.rend(); ++pc) {
    stack = tables.stack(stack, {.address = *pc, .kind = Frame::kNative});
  }
  return stack != 0 ? stack : tables.with_marker(0, capture::kNoPythonFrames);
}

void CallStacks::forget() {
  if (!walker_) return;
  scope_stacks_.forget();
  walker_->forget();
  waiter_->forget();
}

}  // namespace gpuprof::agent
