// The frame walk, one for every version.
#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "lib/cpython/code_cache.h"
#include "lib/cpython/frame_fields.h"
#include "lib/cpython/frame_memory.h"

namespace gpuprof::cpython {

// A deeper stack keeps its innermost frames.
inline constexpr std::size_t kMaxDepth = 100'000;

// The line of a frame that CPython's JIT may be running. Compiled code updates
// a frame's position only before a call that could look at it.
inline constexpr int kLineInJit = std::numeric_limits<int>::min();

struct Frame {
  std::shared_ptr<const Code> code;
  int line = 0;
  // An address within the native frame that evaluates this one. Zero before
  // 3.10, and until 3.11 for a thread that was not standing still.
  Address anchor = 0;
  // If the code wants it, and it did not change during the read. A change of
  // this alone does not count in what StackReader::read() returns.
  Address self = 0;
  Address self_slot = 0;  // Where the frame keeps it.
  Address self_type = 0;  // Only if it was copied along with the frame.
};

struct Stack {
  std::vector<Frame> frames;  // Outermost first.
  bool unsettled = false;     // Inner frames were changing, and are left out.
  bool truncated = false;     // Outer frames are left out.
};

// Which thread state this is. Their addresses are reused; serials are not.
struct ThreadStateId {
  Address address = 0;
  Address interpreter = 0;
  std::uint64_t serial = 0;

  bool operator==(const ThreadStateId&) const = default;
};

// Reads the stack of one thread state, again and again. One thread at a time
// may use it and its CodeCache: during a ptrace stop that is the tracer's
// thread, while the sampler waits.
class StackReader {
 public:
  // What the target's thread is doing during a read.
  enum class Motion {
    kStill,   // The thread is stopped or asleep, and one copy is exact.
    kMoving,  // It may be running. Only frames that were provably there count.
    kPaused,  // In our ptrace stop, so be quick. Resume it, then confirm().
    kCopied,  // It runs on, but the plan from add_to() has just been carried
              // out.
  };

  StackReader(os::Memory& memory, const Layout& layout, CodeCache& codes,
              ThreadStateId id);

  const ThreadStateId& id() const { return id_; }
  const Stack& stack() const { return stack_; }

  // Where each frame of stack() lies. Of use only while the thread sleeps on.
  std::vector<Address> frame_addresses() const;

  // Updates stack(), and returns how many outer frames stayed as they were.
  // The stack is empty once the thread state is gone.
  // `is_soon_after` says that a read without it was made within a millisecond.
  std::size_t read(Motion motion, bool is_soon_after = false);

  // For 3.13, whose threads do not say whether they are in compiled code.
  void expect_jit_code(bool expect) { expects_jit_code_ = expect; }

  // Asks for all that a read needs of the instant of a sample.
  void add_to(os::CopyPlan& plan);

  // Whether the last copy led nowhere, so that the read was made from outside.
  // A thread that enters the evaluator is like that for a few instructions.
  bool copy_was_useless() const { return copy_was_useless_; }

  // For a thread that is unlikely to be read again soon. stack() stays.
  void release_copies() { frame_memory_.release(); }

  // Makes the checks that a read of a paused thread has put off. Cuts stack()
  // at code that has gone since, and returns its depth.
  std::size_t confirm();

 private:
  // A frame in the copied memory, before any code object is consulted.
  struct RawFrame {
    Address address = 0;
    FrameMemory::Position position = 0;
    Address code = 0;  // This and the next, as walk() saw them.
    Address instruction = 0;
    Address first_local = 0;  // Null if the two copies disagree.
    Address self_type = 0;
    bool wants_self = false;
  };

  bool copy_frames(bool twice);
  bool is_own_state() const;
  void find_copied_chain();
  void keep_copied_unless_still_called();
  void identify_copied_code();
  bool is_repeat(std::optional<Address> innermost) const;
  void find_chain(std::optional<Address> innermost, Motion motion);
  std::optional<Address> current_frame();
  FrameFields first(const RawFrame& raw) const {
    return {frame_memory_.first(raw.position), layout_};
  }
  FrameFields second(const RawFrame& raw) const {
    return {frame_memory_.second(raw.position), layout_};
  }
  // Every frame has room for one local or operand.
  std::size_t copied_size() const { return layout_.frame_locals + kWord; }
  bool walk(Address innermost);
  bool walk_data_stack();
  bool drop_returned();
  void keep_settled();
  bool has_cframes() const;
  void read_cframes();
  bool is_leaf_in_jit(bool has_second_copy);
  bool evaluation_has_jit_code();
  bool resolve(std::size_t& unchanged);

  os::Memory& memory_;
  const Layout& layout_;
  CodeCache& codes_;
  ThreadStateId id_;
  FrameMemory frame_memory_;

  std::vector<std::byte> state_;  // The PyThreadState.
  os::ReadRequest copied_state_;
  os::ListRequest copied_frames_;
  os::ListRequest copied_cframes_;
  bool copy_was_useless_ = false;
  bool expects_jit_code_ = false;
  bool leaf_in_jit_ = false;
  Address cframe_ = 0;
  std::optional<Address> cframe_frame_;
  Address last_leaf_ = 0;
  Address code_with_self_ = 0;  // The last that was seen to want it.
  int steady_reads_ = 0;
  std::vector<RawFrame> chain_;        // Outermost first.
  std::vector<Address> cframes_;       // Outermost first.
  std::vector<Address> instructions_;  // One for each frame in stack_.
  SharedCodes unconfirmed_;
  Stack stack_;
};

// The size of a PyThreadState up to the last field that we read.
std::size_t thread_state_size(const Layout& layout);

}  // namespace gpuprof::cpython
