#include "lib/capture/reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/base/error.h"
#include "lib/capture/events.h"

namespace gpuprof::capture {
namespace {

// What looks like a chunk can lie inside another, and fail only at its end. To
// keep the time linear, failures may cost this much for each byte of the file,
// and one chunk of the largest size besides.
constexpr std::uint64_t kWastePerByte = 64;
constexpr std::uint64_t kWasteAtOnce = 2ULL * kMaxChunkBytes;

std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
  return load<std::uint32_t>(std::as_bytes(std::span(bytes)).data() + offset);
}

bool all_within(const google::protobuf::RepeatedField<std::uint32_t>& ids,
                std::uint64_t last) {
  return std::ranges::all_of(ids,
                             [last](std::uint32_t id) { return id <= last; });
}

// Version 0.1.0 wrote a negative weight now and then, after a time that was not
// sampled. The sum of the two is right.
void mend_negative_weights(v1::Samples& samples) {
  for (int i = 0;
       i < std::min(samples.weight_ns_size(), samples.unsampled_ns_size());
       ++i) {
    if (static_cast<std::int64_t>(samples.weight_ns(i)) >= 0) continue;
    samples.set_unsampled_ns(i, samples.unsampled_ns(i) + samples.weight_ns(i));
    samples.set_weight_ns(i, 0);
  }
}

bool has_sound_timeline(const v1::Chunk& chunk) {
  const v1::Samples& samples = chunk.samples();
  const int changes = samples.tick_delta_size();
  if (samples.unsampled_ns_size() != samples.weight_ns_size() ||
      samples.thread_size() != changes || samples.stack_size() != changes ||
      samples.activity_size() != changes ||
      samples.holds_gil_size() != changes ||
      samples.syscall_size() != changes || chunk.begin_ns() < 0 ||
      chunk.end_ns() < chunk.begin_ns()) {
    return false;
  }
  std::uint64_t left = chunk.end_ns() - chunk.begin_ns();
  for (const auto* column : {&samples.weight_ns(), &samples.unsampled_ns()}) {
    for (const std::uint64_t time : *column) {
      if (time > left) return false;
      left -= time;
    }
  }
  std::uint64_t tick = 0;
  for (const std::uint32_t delta : samples.tick_delta()) tick += delta;
  return tick <= static_cast<std::uint64_t>(samples.weight_ns_size());
}

bool is_sound(const v1::Events& events, std::uint64_t strings,
              std::uint64_t stacks) {
  return has_even_columns(events) && all_within(events.stack(), stacks) &&
         (events.type().empty() ||
          (!events.types().empty() &&
           all_within(events.type(), events.types_size() - 1))) &&
         std::ranges::all_of(events.types(),
                             [strings](const v1::EventType& type) {
                               return type.name() <= strings;
                             });
}

bool is_sound(const v1::Snapshot& snapshot, std::uint64_t stacks) {
  return std::ranges::all_of(
      snapshot.segments(), [stacks](const auto& segment) {
        return std::ranges::all_of(
            segment.blocks(),
            [stacks](const auto& block) { return block.stack() <= stacks; });
      });
}

}  // namespace

Reader::Reader(std::istream& input, std::string name)
    : input_(input), name_(std::move(name)) {
  const std::string_view head = peek(kFileHeaderSize + kChunkSignatureSize);
  if (head.empty()) {
    throw Error(ErrorCode::kFailed, fmt::format("{} is empty", name_),
                "capture again; if it was copied, check the copy and the space "
                "on its disk");
  }
  if (!may_begin_capture(head)) {
    throw Error(
        ErrorCode::kFailed, fmt::format("{} is not a gpuprof capture", name_),
        "name a .gpuprof file that `gpuprof capture` or `gpuprof run` wrote");
  }
}

std::string_view Reader::peek(std::size_t size) {
  constexpr std::size_t kBlock = 1 << 16;
  // Block by block, so that a damaged length costs no more than the file has.
  while (buffer_.size() - consumed_ < size && input_) {
    if (consumed_ >= buffer_.size() / 2) {
      buffer_.erase(0, std::exchange(consumed_, 0));
    }
    const std::size_t had = buffer_.size();
    buffer_.resize(had + kBlock);
    input_.read(&buffer_[had], kBlock);
    buffer_.resize(had + input_.gcount());
  }
  return std::string_view(buffer_).substr(consumed_, size);
}

void Reader::consume(std::size_t size) {
  consumed_ += size;
  position_ += size;
  skipped_bytes_ += std::exchange(bytes_since_whole_, 0);
}

bool Reader::read_header() {
  const std::string_view header = peek(kFileHeaderSize);
  if (header.size() < kFileHeaderSize || !header.starts_with(kMagic)) {
    return false;
  }
  const std::uint32_t version = word_at(header, kMagic.size());
  if (version != kFormatVersion) {
    // After a cut, the next file's first bytes stand where the version was.
    if (chunks_ > 0 || bytes_since_whole_ > 0) return false;
    throw Error(
        ErrorCode::kUnsupported,
        fmt::format(
            "{} has format version {}, and this gpuprof reads version {}",
            name_, version, kFormatVersion),
        "open it with a newer gpuprof");
  }
  consume(kFileHeaderSize);
  return true;
}

bool Reader::read_chunk(v1::Chunk& chunk) {
  const std::string_view header = peek(kChunkSignatureSize);
  if (!begins_chunk(header) ||
      decoder_.wasted_bytes() > kWasteAtOnce + kWastePerByte * position_) {
    return false;
  }
  const std::size_t packed_size = word_at(header, kChunkTag.size());
  if (packed_size > kMaxChunkBytes) return false;
  const std::size_t size = kChunkHeaderSize + packed_size;
  const std::string_view encoded = peek(size);
  if (encoded.size() < size || !decoder_.decode(encoded, chunk)) return false;
  consume(size);
  if (chunk.has_samples()) mend_negative_weights(*chunk.mutable_samples());
  return true;
}

void Reader::skip_damage() {
  ++consumed_;
  ++position_;
  ++bytes_since_whole_;
}

bool Reader::admit(const v1::Chunk& chunk) {
  Producer& producer = producers_[chunk.producer()];
  const bool follows = chunk.sequence() == producer.next_sequence;
  if (chunk.reset()) {
    if (chunk.sequence() > producer.next_sequence) {
      skipped_chunks_ += chunk.sequence() - producer.next_sequence;
    }
    producer = {.in_step = true};
  } else if (!follows) {
    producer.in_step = false;
  }
  producer.next_sequence = chunk.sequence() + 1;
  producer.ended = chunk.has_end();
  producer.strings += chunk.strings_size();
  producer.frames += chunk.frames_size();

  bool sound = producer.in_step &&
               chunk.stack_parents_size() == chunk.stack_frames_size() &&
               all_within(chunk.stack_frames(), producer.frames) &&
               has_sound_timeline(chunk);
  for (const std::uint32_t parent : chunk.stack_parents()) {
    sound = parent <= producer.stacks++ && sound;
  }
  for (const v1::Frame& frame : chunk.frames()) {
    sound = sound &&
            std::max({frame.name(), frame.qualified_name(), frame.file(),
                      frame.library(), frame.build_id()}) <= producer.strings;
  }
  for (const v1::Events& events : chunk.events()) {
    sound = sound && is_sound(events, producer.strings, producer.stacks);
  }
  for (const v1::Snapshot& snapshot : chunk.snapshots()) {
    sound = sound && is_sound(snapshot, producer.stacks);
  }
  for (const v1::Task& task : chunk.tasks()) {
    sound = sound && task.stack() <= producer.stacks;
  }
  producer.in_step = sound &&
                     all_within(chunk.samples().stack(), producer.stacks) &&
                     all_within(chunk.samples().syscall(), producer.strings);
  ++(producer.in_step ? chunks_ : skipped_chunks_);
  return producer.in_step;
}

bool Reader::next(v1::Chunk& chunk) {
  while (!peek(1).empty()) {
    if (read_chunk(chunk)) {
      if (admit(chunk)) return true;
    } else if (!read_header()) {
      skip_damage();
    }
  }
  finish();
  return false;
}

void Reader::finish() {
  warnings_.clear();
  if (input_.bad()) {
    warnings_.push_back(fmt::format("{} could not be read to its end", name_));
  }
  if (skipped_bytes_ > 0 || skipped_chunks_ > 0) {
    warnings_.push_back(
        fmt::format("{} is damaged: {} bytes and {} more chunks were left out",
                    name_, skipped_bytes_, skipped_chunks_));
  }
  const bool all_ended = !producers_.empty() &&
                         std::ranges::all_of(producers_, [](const auto& entry) {
                           return entry.second.ended;
                         });
  if (bytes_since_whole_ > 0 || !all_ended) {
    warnings_.push_back(
        chunks_ == 0 ? fmt::format("{} was cut short before its first whole "
                                   "chunk, and holds no samples",
                                   name_)
                     : fmt::format("{} was cut short (a killed profiler, a "
                                   "full disk or a partial copy); it is "
                                   "read up to its last whole chunk",
                                   name_));
  }
}

}  // namespace gpuprof::capture
