#include "lib/capture/chunk_builder.h"

#include <random>

#include "lib/capture/format.h"

namespace gpuprof::capture {
namespace {

constexpr std::size_t kEntryOverhead = 48;

}  // namespace

ChunkBuilder::ChunkBuilder(v1::CaptureInfo info, Nanos start)
    : info_(std::move(info)) {
  std::random_device random;
  chunk_.set_producer(std::uniform_int_distribution<std::uint64_t>()(random));
  chunk_.set_begin_ns(start);
  reset();
}

StringId ChunkBuilder::string(std::string_view text) {
  if (text.empty()) return 0;
  const auto [entry, added] =
      strings_.try_emplace(std::string(text), strings_.size() + 1);
  if (added) {
    chunk_.add_strings(entry->first);
    table_bytes_ += kEntryOverhead + text.size();
  }
  return entry->second;
}

FrameId ChunkBuilder::frame(const v1::Frame& frame) {
  const auto [entry, added] =
      frames_.try_emplace(frame.SerializeAsString(), frames_.size() + 1);
  if (added) {
    *chunk_.add_frames() = frame;
    table_bytes_ += 2 * kEntryOverhead;
  }
  return entry->second;
}

FrameId ChunkBuilder::marker(std::string_view name) {
  v1::Frame marker;
  marker.set_kind(v1::Frame::MARKER);
  marker.set_name(string(name));
  return frame(marker);
}

StackId ChunkBuilder::stack(StackId caller, FrameId frame) {
  if (caller >= last_callees_.size()) last_callees_.resize(caller + 1);
  auto& [last_frame, last_stack] = last_callees_[caller];
  if (last_frame == frame && last_stack != kEmptyStack) return last_stack;
  const auto [entry, added] = stacks_.try_emplace(
      std::uint64_t{caller} << 32 | frame, stacks_.size() + 1);
  if (added) {
    chunk_.add_stack_parents(caller);
    chunk_.add_stack_frames(frame);
    table_bytes_ += kEntryOverhead;
  }
  last_frame = frame;
  return last_stack = entry->second;
}

SampleWriter& ChunkBuilder::samples() {
  if (!samples_) samples_.emplace(*chunk_.mutable_samples());
  return *samples_;
}

void ChunkBuilder::stamp(Nanos end) {
  chunk_.set_end_ns(end);
  chunk_.mutable_clock()->set_monotonic_ns(now());
  chunk_.mutable_clock()->set_realtime_ns(now(CLOCK_REALTIME));
}

void ChunkBuilder::begin_next(std::uint64_t producer, std::uint64_t sequence,
                              Nanos begin) {
  samples_.reset();
  chunk_.Clear();
  chunk_.set_producer(producer);
  chunk_.set_sequence(sequence);
  chunk_.set_begin_ns(begin);
  table_bytes_at_begin_ = table_bytes_;
}

std::string ChunkBuilder::finish(Nanos end) {
  stamp(end);
  std::string encoded = encode_chunk(chunk_);
  begin_next(chunk_.producer(), chunk_.sequence() + 1, end);
  return encoded;
}

v1::Chunk ChunkBuilder::finish_unencoded(Nanos end) {
  stamp(end);
  v1::Chunk finished;
  finished.Swap(&chunk_);
  begin_next(finished.producer(), finished.sequence() + 1, end);
  return finished;
}

void ChunkBuilder::reset() {
  strings_.clear();
  frames_.clear();
  stacks_.clear();
  last_callees_.clear();
  table_bytes_ = table_bytes_at_begin_ = 0;
  chunk_.set_reset(true);
  *chunk_.mutable_info() = info_;
}

v1::Chunk empty_chunk_in_place_of(const v1::Chunk& original) {
  v1::Chunk chunk;
  chunk.set_producer(original.producer());
  chunk.set_sequence(original.sequence());
  chunk.set_begin_ns(original.begin_ns());
  chunk.set_end_ns(original.begin_ns());
  *chunk.mutable_clock() = original.clock();
  if (original.sequence() == 0) {
    chunk.set_reset(true);
    *chunk.mutable_info() = original.info();
  }
  return chunk;
}

}  // namespace gpuprof::capture
