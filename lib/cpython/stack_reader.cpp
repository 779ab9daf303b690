#include "lib/cpython/stack_reader.h"

#include <algorithm>
#include <utility>

namespace gpuprof::cpython {

std::size_t thread_state_size(const Layout& layout) {
  return sizeof(Address) +
         std::max({layout.thread_next, layout.thread_interp,
                   layout.thread_serial, layout.thread_pthread,
                   layout.thread_tid, layout.thread_frame, layout.thread_cframe,
                   layout.thread_chunk, layout.thread_chunk_top,
                   layout.thread_attachment, layout.thread_executor});
}

StackReader::StackReader(os::Memory& memory, const Layout& layout,
                         CodeCache& codes, ThreadStateId id)
    : memory_(memory),
      layout_(layout),
      codes_(codes),
      id_(id),
      frame_memory_(memory),
      state_(thread_state_size(layout)) {}

std::size_t StackReader::read(Motion motion, bool is_soon_after) {
  // After so many reads in which only the innermost line changed, the next one
  // is likely to be a repeat too, and one copy is taken instead of two.
  constexpr int kSteadyReads = 8;
  if (motion == Motion::kCopied &&
      !(copied_state_.done && copied_frames_.done)) {
    motion = Motion::kMoving;
  }
  const bool expect_repeat =
      motion == Motion::kMoving && steady_reads_ >= kSteadyReads;
  codes_.begin_round();
  stack_.unsettled = false;
  stack_.truncated = copy_was_useless_ = false;
  cframes_.clear();
  unconfirmed_.clear();

  bool repeats = false;
  if (motion == Motion::kCopied) {
    find_copied_chain();
  } else if (!copy_frames(motion == Motion::kMoving && !expect_repeat)) {
    chain_.clear();
  } else {
    const auto innermost = current_frame();
    repeats = expect_repeat && is_repeat(innermost);
    if (!repeats) find_chain(innermost, motion);
  }

  leaf_in_jit_ = is_leaf_in_jit(motion == Motion::kMoving && !repeats);

  const std::size_t depth = stack_.frames.size();
  std::size_t unchanged = depth;
  bool whole = resolve(unchanged);
  if (repeats && is_soon_after) codes_.trust_stable(chain_.back().code);
  if (motion == Motion::kPaused) codes_.defer_stable(unconfirmed_);
  // This ends: each failure empties a cache entry, and an entry that is read
  // afresh needs no check.
  while (!codes_.verify()) whole = resolve(unchanged);
  if (!whole) stack_.unsettled = true;

  const bool steady = !stack_.unsettled && !stack_.truncated &&
                      stack_.frames.size() == depth && unchanged + 1 >= depth;
  steady_reads_ = steady ? std::min(steady_reads_ + 1, kSteadyReads) : 0;
  return unchanged;
}

std::vector<Address> StackReader::frame_addresses() const {
  std::vector<Address> addresses;
  for (const RawFrame& raw : chain_) {
    // The chain also has the frames that CPython hides.
    if (addresses.size() < stack_.frames.size() &&
        stack_.frames[addresses.size()].code->address == raw.code) {
      addresses.push_back(raw.address);
    }
  }
  return addresses;
}

std::size_t StackReader::confirm() {
  if (!unconfirmed_.empty()) codes_.keep_stale(unconfirmed_);
  if (!unconfirmed_.empty()) {
    const auto gone = std::ranges::find_first_of(stack_.frames, unconfirmed_,
                                                 {}, &Frame::code);
    stack_.frames.erase(gone, stack_.frames.end());
    instructions_.resize(stack_.frames.size());
    stack_.unsettled = true;
    unconfirmed_.clear();
  }
  return stack_.frames.size();
}

// Whether the chain that the last read proved is still there, call for call. It
// then needs no second proof: it cannot be a stack that never existed.
bool StackReader::is_repeat(std::optional<Address> innermost) const {
  if (chain_.empty() || innermost != chain_.back().address ||
      !frame_memory_.kept_positions()) {
    return false;
  }
  Address caller = 0;
  for (const RawFrame& raw : chain_) {
    const FrameFields fields = first(raw);
    if (fields.previous() != caller || fields.code() != raw.code ||
        (fields.instruction() != raw.instruction && raw.address != innermost) ||
        (raw.wants_self && fields.first_local() != raw.first_local)) {
      return false;
    }
    caller = raw.address;
  }
  return true;
}

// There is no second attempt. It would favour stacks that are easy to read, and
// so bias the profile.
void StackReader::find_chain(std::optional<Address> innermost, Motion motion) {
  last_leaf_ = innermost.value_or(last_leaf_);
  if (!innermost || !walk(*innermost)) {
    stack_.unsettled = true;
    if (!walk_data_stack()) chain_.clear();
  }
  if (motion == Motion::kMoving) {
    keep_settled();
  } else {
    read_cframes();
  }
}

void StackReader::add_to(os::CopyPlan& plan) {
  copied_state_ = {id_.address, state_};
  plan.ranges.push_back(&copied_state_);
  if (has_cframes()) {
    copied_cframes_ = {
        .head = id_.address + layout_.thread_cframe,
        .next_offset = layout_.cframe_previous,
        .node_size = static_cast<std::size_t>(layout_.cframe_size)};
    plan.lists.push_back(&copied_cframes_);
  }
  const bool is_direct = layout_.thread_frame != kAbsent;
  copied_frames_ = {.head = id_.address + (is_direct ? layout_.thread_frame
                                                     : layout_.thread_cframe),
                    .head_offset = is_direct ? kAbsent : layout_.cframe_frame,
                    .next_offset = layout_.frame_previous,
                    .node_size = copied_size(),
                    .pointer_offset = layout_.frame_code,
                    .pointee_offset = layout_.code_first_line,
                    .pointee_size = CodeCache::identity_size(layout_),
                    .marked = code_with_self_,
                    .second_pointer_offset = layout_.frame_locals,
                    .word_offset = layout_.object_type};
  plan.lists.push_back(&copied_frames_);
}

void StackReader::find_copied_chain() {
  frame_memory_.clear();
  frame_memory_.adopt(copied_frames_);
  if (!is_own_state()) return chain_.clear();
  identify_copied_code();
  last_leaf_ = copied_frames_.first;
  // Whatever the walk did not find in the copy, it has read from a thread that
  // has moved on.
  copy_was_useless_ = !walk(copied_frames_.first) ||
                      (copied_frames_.count() == 0 && !chain_.empty());
  if (copy_was_useless_) return find_chain(std::nullopt, Motion::kMoving);
  const std::size_t copied = std::min(chain_.size(), copied_frames_.count());
  for (std::size_t i = 0; i < copied; ++i) {
    chain_[chain_.size() - 1 - i].self_type = copied_frames_.word(i);
  }
  if (chain_.size() > copied) keep_copied_unless_still_called();
  if (has_cframes() && copied_cframes_.done && copied_cframes_.rest == 0) {
    frame_memory_.adopt(copied_cframes_);
    read_cframes();
  }
}

// If the outermost frame of the copy is still at the same call, its callers
// were there all the while.
void StackReader::keep_copied_unless_still_called() {
  const auto outermost =
      chain_.end() - static_cast<std::ptrdiff_t>(copied_frames_.count());
  std::vector<std::byte> bytes(copied_size());
  const FrameFields later(bytes.data(), layout_);
  if (memory_.read(outermost->address, bytes) &&
      later.previous() == outermost[-1].address &&
      later.code() == outermost->code &&
      later.instruction() == outermost->instruction) {
    return;
  }
  chain_.erase(chain_.begin(), outermost);
  stack_.truncated = true;
}

void StackReader::identify_copied_code() {
  Address last = 0;
  for (std::size_t i = 0, count = copied_frames_.count(); i < count; ++i) {
    const FrameFields fields(
        &copied_frames_.records[copied_frames_.position(i)], layout_);
    if (std::exchange(last, fields.code()) == fields.code() ||
        fields.is_entry_shim()) {
      continue;
    }
    codes_.identify(fields.code(), copied_frames_.pointee(i));
  }
}

bool StackReader::copy_frames(bool twice) {
  os::ReadRequest state{id_.address, state_};
  if (cframe_ == 0) {
    frame_memory_.take(nullptr, state, twice, last_leaf_);
  } else {
    // In 3.11 and 3.12 the current frame is one pointer further on. Read that
    // pointer where it was last time, in the hope that it still is.
    Address frame = 0;
    os::ReadRequest pointer{cframe_ + layout_.cframe_frame, bytes_of(frame)};
    frame_memory_.take(&state, pointer, twice, last_leaf_);
    cframe_frame_ = pointer.done ? std::optional(frame) : std::nullopt;
  }
  return state.done && is_own_state();
}

bool StackReader::is_own_state() const {
  return load<Address>(state_.data(), layout_.thread_interp) ==
             id_.interpreter &&
         load<std::uint64_t>(state_.data(), layout_.thread_serial) ==
             id_.serial;
}

std::optional<Address> StackReader::current_frame() {
  if (layout_.thread_frame != kAbsent) {
    return load<Address>(state_.data(), layout_.thread_frame);
  }
  const auto cframe = load<Address>(state_.data(), layout_.thread_cframe);
  if (std::exchange(cframe_, cframe) == cframe) return cframe_frame_;
  return memory_.value<Address>(cframe + layout_.cframe_frame);
}

// Follows the callers of `innermost` through the first copy, and returns
// whether they end where a stack can end.
bool StackReader::walk(Address innermost) {
  chain_.clear();
  Address milestone = 0;
  std::size_t next_milestone = 1;
  for (Address address = innermost; address != 0;) {
    if (chain_.size() == kMaxDepth) {
      stack_.truncated = true;
      break;
    }
    // Brent's cycle detection: the milestone moves on at each power of two.
    if (address == milestone || address % sizeof(Address) != 0) return false;
    if (chain_.size() == next_milestone) {
      milestone = address;
      next_milestone *= 2;
    }
    const auto position = frame_memory_.find(address, copied_size());
    if (!position) return false;
    RawFrame& raw = chain_.emplace_back();
    raw.address = address;
    raw.position = *position;
    const FrameFields fields = first(raw);
    raw.code = fields.code();
    raw.instruction = fields.instruction();
    raw.first_local = fields.first_local();
    address = fields.previous();
  }
  std::ranges::reverse(chain_);
  if (chain_.empty() || stack_.truncated) return true;

  // A generator that has yielded points to no caller, and so looks like a root.
  // It can be one only in a thread that has never used its data stack.
  const FrameFields root = first(chain_.front());
  return root.starts_evaluation() &&
         !(root.is_generator() &&
           load<Address>(state_.data(), layout_.thread_chunk) != 0);
}

// When the innermost frames are garbage, the outer ones can still be found from
// below: frames lie end to end in the data stack, up to its top.
bool StackReader::walk_data_stack() {
  if (layout_.thread_chunk == kAbsent) return false;
  const auto chunk = load<Address>(state_.data(), layout_.thread_chunk);
  const auto top = load<Address>(state_.data(), layout_.thread_chunk_top);
  const auto older_chunk =
      memory_.value<Address>(chunk + layout_.chunk_previous);
  if (!older_chunk) return false;

  // The first chunk leaves one slot free, so that it is never released.
  Address address =
      chunk + layout_.chunk_data + (*older_chunk == 0 ? sizeof(Address) : 0);
  std::vector<Address> frames;
  while (address < top && frames.size() < kMaxDepth) {
    const auto position = frame_memory_.find(address, layout_.frame_size);
    if (!position) break;
    const auto& code = codes_.get(first({address, *position}).code());
    if (!code) break;
    frames.push_back(address);
    address += code->frame_size;
  }
  constexpr int kAttempts = 4;
  for (int i = 0; i < kAttempts && !frames.empty(); ++i, frames.pop_back()) {
    if (walk(frames.back())) return true;
  }
  return false;
}

// The first copy is older than the thread state, so the chain may run through
// slots that were not yet in use. Drops those, and returns whether the copy
// itself shows that the rest were.
bool StackReader::drop_returned() {
  if (layout_.frame_stacktop == kAbsent) {
    while (!chain_.empty() && !first(chain_.back()).is_live()) {
      chain_.pop_back();
      // Until 3.10 a dead frame may name a caller from long ago.
      if (layout_.thread_chunk == kAbsent) stack_.unsettled = true;
    }
    return true;
  }
  for (std::size_t count = chain_.size(); count > 0; --count) {
    const FrameFields frame = first(chain_[count - 1]);
    if (!frame.is_entry_shim() && frame.is_executing()) {
      chain_.resize(count);
      return true;
    }
    if (frame.starts_evaluation()) break;
  }
  return false;
}

// Keeps the outer frames that were provably on the stack at the same time. A
// caller that is at the same call in both copies was there while its callee was
// copied.
void StackReader::keep_settled() {
  const bool all_live = drop_returned();
  frame_memory_.complete_second_copy();
  for (std::size_t i = 0; i < chain_.size(); ++i) {
    const FrameFields before = first(chain_[i]);
    const FrameFields after = second(chain_[i]);
    // A loop over a model's layers calls each from the same place.
    if (before.first_local() != after.first_local()) chain_[i].first_local = 0;
    const bool same_frame =
        before.code() == after.code() && before.previous() == after.previous();
    const bool is_leaf = i + 1 == chain_.size();
    if (is_leaf ? all_live || same_frame
                : same_frame && before.instruction() == after.instruction()) {
      continue;
    }
    chain_.resize(all_live || same_frame ? i + 1 : i);
    stack_.unsettled = true;
    return;
  }
}

// In 3.10 and 3.11, each call of the evaluator links a CFrame on the C stack.
bool StackReader::has_cframes() const {
  return layout_.thread_cframe != kAbsent &&
         layout_.owner_first_entry == kAbsent;
}

void StackReader::read_cframes() {
  if (!has_cframes() || stack_.truncated) return;
  auto cframe = load<Address>(state_.data(), layout_.thread_cframe);
  while (cframe != 0 && cframes_.size() < kMaxDepth) {
    const auto position = frame_memory_.find(cframe, layout_.cframe_size);
    if (!position) break;
    const auto previous =
        load<Address>(frame_memory_.first(*position), layout_.cframe_previous);
    // The last one is part of the thread state, and evaluates nothing.
    if (previous != 0) cframes_.push_back(cframe);
    cframe = previous;
  }
  if (cframe != 0) cframes_.clear();
  std::ranges::reverse(cframes_);
}

// Callers have their lines in any case. So has a thread that has let go of the
// GIL, since only a call can do that.
bool StackReader::is_leaf_in_jit(bool has_second_copy) {
  constexpr std::int32_t kAttached = 1;
  const bool may_be_in_jit =
      layout_.thread_executor == kAbsent
          ? expects_jit_code_
          : load<Address>(state_.data(), layout_.thread_executor) != 0;
  if (!may_be_in_jit || chain_.empty()) return false;
  const RawFrame& leaf = chain_.back();
  const bool is_in_call =
      load<std::int32_t>(state_.data(), layout_.thread_attachment) !=
          kAttached &&
      (!has_second_copy || second(leaf).instruction() == leaf.instruction);
  return !is_in_call &&
         (layout_.thread_executor != kAbsent || evaluation_has_jit_code());
}

// Compiled code begins in a loop, and goes on into the functions that it calls.
bool StackReader::evaluation_has_jit_code() {
  Address last = 0;
  for (auto raw = chain_.rbegin();
       raw != chain_.rend() && !first(*raw).is_entry_shim(); ++raw) {
    if (std::exchange(last, raw->code) != raw->code &&
        memory_.pointer(raw->code + layout_.code_executors) != 0) {
      return true;
    }
  }
  return false;
}

// Turns the chain into code and lines, and lowers `unchanged` to the number of
// frames that it left alone. Returns false if it met a frame that makes no
// sense.
bool StackReader::resolve(std::size_t& unchanged) {
  std::vector<Frame>& frames = stack_.frames;
  bool whole = true;
  std::size_t count = 0;
  std::size_t evaluations = 0;
  Address anchor = 0;
  const std::shared_ptr<const Code>* code = nullptr;

  for (RawFrame& raw : chain_) {
    const FrameFields fields = first(raw);
    if (fields.is_entry_shim()) {
      anchor = raw.address;
      continue;
    }
    if (!cframes_.empty() && fields.starts_evaluation()) {
      anchor = cframes_[std::min(evaluations++, cframes_.size() - 1)];
    }
    if (code == nullptr || (*code)->address != fields.code()) {
      code = &codes_.get(fields.code());
    }
    raw.wants_self = *code && (*code)->wants_self;
    if (raw.wants_self) code_with_self_ = raw.code;
    const auto note_self = [&](Frame& frame) {
      frame.self = raw.wants_self ? raw.first_local : 0;
      frame.self_type = raw.self_type;
      frame.self_slot = raw.address + layout_.frame_locals;
    };
    const bool in_jit = leaf_in_jit_ && &raw == &chain_.back();
    if (*code && count < frames.size() && frames[count].code == *code &&
        frames[count].anchor == anchor &&
        (frames[count].line == kLineInJit) == in_jit &&
        instructions_[count] == fields.instruction()) {
      note_self(frames[count++]);
      continue;
    }

    const auto offset =
        *code ? fields.bytecode_offset(memory_, **code) : std::nullopt;
    if (!offset) {
      whole = false;
      break;
    }
    // Nor does compiled code move a frame on from its first instruction.
    const std::optional<int> line =
        in_jit ? kLineInJit : fields.line(**code, *offset);
    if (!line) continue;
    if (count == frames.size()) {
      frames.emplace_back();
      instructions_.emplace_back();
    }
    Frame& frame = frames[count];
    if (frame.code != *code || frame.line != *line || frame.anchor != anchor) {
      frame = {*code, *line, anchor};
      unchanged = std::min(unchanged, count);
    }
    note_self(frame);
    instructions_[count++] = fields.instruction();
  }
  frames.resize(count);
  instructions_.resize(count);
  unchanged = std::min(unchanged, count);
  return whole;
}

}  // namespace gpuprof::cpython
