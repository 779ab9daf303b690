#include "daemon/recording/snapshot_recorder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "daemon/notices/notice.h"
#include "lib/control/limits.h"
#include "lib/frameworks/allocator_snapshot.h"

namespace gpuprof::recording {
namespace {

// An empty message takes two bytes on the wire, but far more in memory.
constexpr std::size_t kBytesPerMessage = 8;

std::size_t size_of(const v1::AgentSnapshot& piece) {
  std::size_t messages = 1;
  for (const auto& stack : piece.stacks()) messages += 1 + stack.frames_size();
  for (const auto& segment : piece.segments()) {
    messages += 1 + segment.blocks_size();
  }
  return piece.ByteSizeLong() + kBytesPerMessage * messages;
}

capture::StackId intern(const v1::AgentSnapshot::Stack& innermost_first,
                        capture::ChunkBuilder& builder) {
  const auto& frames = innermost_first.frames();
  capture::StackId stack = capture::kEmptyStack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const bool is_python = !frameworks::is_native_snapshot_file(frame->file());
    v1::Frame record;
    record.set_kind(is_python ? v1::Frame::PYTHON : v1::Frame::NATIVE);
    record.set_name(builder.string(frame->name()));
    record.set_qualified_name(is_python ? record.name() : 0);
    record.set_file(builder.string(frame->file()));
    record.set_line(frame->line());
    stack = builder.stack(stack, builder.frame(record));
  }
  return stack;
}

}  // namespace

void SnapshotRecorder::add(const v1::AgentSnapshot& piece) {
  bytes_ += size_of(piece);
  if (bytes_ > control::kMaxSnapshotBytes) return;
  whole_.mutable_stacks()->MergeFrom(piece.stacks());
  bool continues = piece.continues_segment() && !whole_.segments().empty();
  for (const v1::Snapshot::Segment& segment : piece.segments()) {
    if (std::exchange(continues, false)) {
      whole_.mutable_segments()->rbegin()->mutable_blocks()->MergeFrom(
          segment.blocks());
    } else {
      *whole_.add_segments() = segment;
    }
  }
  whole_.set_is_last(piece.is_last());
  whole_.set_error(piece.error());
}

bool SnapshotRecorder::is_valid() const {
  const auto is_valid_block = [this](const v1::Snapshot::Block& block) {
    return v1::Snapshot::Block::State_IsValid(block.state()) &&
           std::cmp_less(block.stack(), whole_.stacks_size());
  };
  return whole_.is_last() &&
         std::all_of(whole_.segments().begin(), whole_.segments().end(),
                     [&](const auto& segment) {
                       return segment.pool_id_size() == 2 &&
                              std::all_of(segment.blocks().begin(),
                                          segment.blocks().end(),
                                          is_valid_block);
                     });
}

void SnapshotRecorder::finish(pid_t pid, std::uint32_t process,
                              capture::ChunkBuilder& builder) const {
  using Reason = notices::SnapshotFailed::Reason;
  const auto fail = [&](Reason reason) {
    *builder.chunk().add_notices() = notices::to_message(
        notices::SnapshotFailed{pid, reason, whole_.error()});
  };
  if (bytes_ == 0) return;
  if (bytes_ > control::kMaxSnapshotBytes) return fail(Reason::kTooLarge);
  if (!whole_.error().empty()) return fail(Reason::kAgentError);
  if (!is_valid()) return fail(Reason::kInvalid);

  std::vector<capture::StackId> stacks;
  for (const auto& stack : whole_.stacks()) {
    stacks.push_back(intern(stack, builder));
  }
  v1::Snapshot& snapshot = *builder.chunk().add_snapshots();
  snapshot.set_process(process);
  *snapshot.mutable_segments() = whole_.segments();
  snapshot.DiscardUnknownFields();
  for (v1::Snapshot::Segment& segment : *snapshot.mutable_segments()) {
    for (v1::Snapshot::Block& block : *segment.mutable_blocks()) {
      block.set_stack(stacks[block.stack()]);
    }
  }
}

}  // namespace gpuprof::recording
