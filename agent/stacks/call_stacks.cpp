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

CallStacks::CallStacks(const Request& request) : runtime_(runtime_of(request)) {
  if (!runtime_) return;
  walker_.emplace(*runtime_);
  waiter_.emplace(*runtime_);
}

std::uint32_t CallStacks::intern_current(Tables& tables,
                                         std::span<const Address> native,
                                         Nanos time, Caller caller) {
  std::uint32_t stack = 0;
  if (walker_) {
    const FrameWalker::Found found = walker_->walk();
    ThisThread& thread = this_thread;
    if (thread.role == Role::kUnknown && caller == Caller::kFramework) {
      thread.role = find_role(found);
    }
    if (thread.role == Role::kAutograd) {
      stack = waiter_->intern(tables, time);
    } else if (found == FrameWalker::Found::kFrames &&
               caller == Caller::kFramework) {
      waiter_->invalidate();
    }
    if (found == FrameWalker::Found::kFrames) {
      stack = walker_->intern(tables, stack);
    }
  }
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
  walker_->forget();
  waiter_->forget();
}

}  // namespace gpuprof::agent
