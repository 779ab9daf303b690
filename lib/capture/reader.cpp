#include "lib/capture/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lib/base/error.h"
#include "lib/capture/events.h"
#include "lib/capture/samples.h"
#include "lib/capture/tables.h"

namespace gpuprof::capture {
namespace {

// What looks like a chunk can lie inside another, and fail only at its end. To
// keep the time linear, failures may cost this much for each byte of the file,
// and one chunk of the largest size besides.
constexpr std::uint64_t kWastePerByte = 64;
constexpr std::uint64_t kWasteAtOnce = 2ULL * kMaxChunkBytes;

bool all_within(const google::protobuf::RepeatedField<std::uint32_t>& ids,
                std::uint64_t last) {
  return std::ranges::all_of(ids,
                             [last](std::uint32_t id) { return id <= last; });
}

// Version 0.1.0 wrote a negative weight now and then, after a time that was not
// sampled. The sum of the two is right.
void repair_negative_weights(v1::Samples& samples) {
  for (int i = 0;
       i < std::min(samples.weight_ns_size(), samples.unsampled_ns_size());
       ++i) {
    if (static_cast<std::int64_t>(samples.weight_ns(i)) >= 0) continue;
    samples.set_unsampled_ns(i, samples.unsampled_ns(i) + samples.weight_ns(i));
    samples.set_weight_ns(i, 0);
  }
}

bool has_valid_samples(const v1::Chunk& chunk) {
  const v1::Samples& samples = chunk.samples();
  if (!has_even_columns(samples) || chunk.begin_ns() < 0 ||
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

bool is_valid(const v1::Events& events, std::uint64_t strings,
              std::uint64_t stacks) {
  return has_even_columns(events) && all_within(events.stack(), stacks) &&
         (events.type().empty() ||
          (!events.types().empty() &&
           all_within(events.type(), events.types_size() - 1))) &&
         std::ranges::all_of(events.types(),
                             [strings](const v1::EventType& type) {
                               return last_string_of(type) <= strings;
                             });
}

bool is_valid(const v1::Snapshot& snapshot, std::uint64_t stacks) {
  return std::ranges::all_of(
      snapshot.segments(), [stacks](const auto& segment) {
        return std::ranges::all_of(
            segment.blocks(),
            [stacks](const auto& block) { return block.stack() <= stacks; });
      });
}

bool is_valid(const v1::CollectiveHistory& history, std::uint64_t stacks) {
  const int size = history.call_size();
  return history.sequence_size() == size && history.finished_size() == size &&
         history.age_us_size() == size &&
         (size == 0 ||
          (!history.calls().empty() &&
           all_within(history.call(), history.calls_size() - 1))) &&
         std::ranges::all_of(history.calls(), [stacks](const auto& call) {
           return call.stack() <= stacks;
         });
}

}  // namespace

bool ChunkChecker::admit(v1::Chunk& chunk) {
  if (chunk.has_samples()) repair_negative_weights(*chunk.mutable_samples());
  Producer& producer = producers_[chunk.producer()];
  const bool follows = chunk.sequence() == producer.next_sequence;
  if (chunk.reset()) {
    if (chunk.sequence() > producer.next_sequence) {
      left_out_ += chunk.sequence() - producer.next_sequence;
    }
    producer = {.tables_known = true};
  } else if (!follows) {
    producer.tables_known = false;
  }
  producer.next_sequence = chunk.sequence() + 1;
  producer.ended = chunk.has_end();
  producer.strings += chunk.strings_size();
  producer.frames += chunk.frames_size();

  bool valid = producer.tables_known &&
               chunk.stack_parents_size() == chunk.stack_frames_size() &&
               all_within(chunk.stack_frames(), producer.frames) &&
               has_valid_samples(chunk);
  for (const std::uint32_t parent : chunk.stack_parents()) {
    valid = parent <= producer.stacks++ && valid;
  }
  for (const v1::Frame& frame : chunk.frames()) {
    valid = valid && Tables::last_string_of(frame) <= producer.strings;
  }
  for (const v1::Events& events : chunk.events()) {
    valid = valid && is_valid(events, producer.strings, producer.stacks);
  }
  for (const v1::Snapshot& snapshot : chunk.snapshots()) {
    valid = valid && is_valid(snapshot, producer.stacks);
  }
  for (const v1::Task& task : chunk.tasks()) {
    valid = valid && task.stack() <= producer.stacks;
  }
  for (const v1::Crash& crash : chunk.crashes()) {
    valid = valid && crash.stack() <= producer.stacks;
  }
  for (const v1::CollectiveHistory& history : chunk.collective_histories()) {
    valid = valid && is_valid(history, producer.stacks);
  }
  producer.tables_known =
      valid && all_within(chunk.samples().stack(), producer.stacks) &&
      all_within(chunk.samples().syscall(), producer.strings);
  ++(producer.tables_known ? admitted_ : left_out_);
  return producer.tables_known;
}

bool ChunkChecker::all_ended() const {
  return !producers_.empty() &&
         std::ranges::all_of(
             producers_, [](const auto& entry) { return entry.second.ended; });
}

bool LiveReader::next(v1::Chunk& chunk) {
  while (const auto encoded = splitter_.next()) {
    if (decoder_.decode(*encoded, chunk) && checker_.admit(chunk)) return true;
  }
  return false;
}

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
  skipped_bytes_ += std::exchange(trailing_bytes_, 0);
}

bool Reader::read_header() {
  const auto version = version_in_header(peek(kFileHeaderSize));
  if (!version) return false;
  if (version != kFormatVersion) {
    // After a cut, the next file's first bytes stand where the version was.
    if (checker_.admitted() > 0 || trailing_bytes_ > 0) return false;
    throw Error(
        ErrorCode::kUnsupported,
        fmt::format(
            "{} has format version {}, and this gpuprof reads version {}",
            name_, *version, kFormatVersion),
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
  const std::optional<std::size_t> size = encoded_size(header);
  if (!size) return false;
  const std::string_view encoded = peek(*size);
  if (encoded.size() < *size || !decoder_.decode(encoded, chunk)) return false;
  consume(*size);
  return true;
}

void Reader::skip_damage() {
  ++consumed_;
  ++position_;
  ++trailing_bytes_;
}

bool Reader::next(v1::Chunk& chunk) {
  while (!peek(1).empty()) {
    if (read_chunk(chunk)) {
      if (checker_.admit(chunk)) return true;
    } else if (!read_header()) {
      skip_damage();
    }
  }
  word_warnings();
  return false;
}

void Reader::word_warnings() {
  warnings_.clear();
  if (input_.bad()) {
    warnings_.push_back(fmt::format("{} could not be read to its end", name_));
  }
  if (skipped_bytes_ > 0 || checker_.left_out() > 0) {
    warnings_.push_back(
        fmt::format("{} is damaged: {} bytes and {} more chunks were left out",
                    name_, skipped_bytes_, checker_.left_out()));
  }
  if (trailing_bytes_ > 0 || !checker_.all_ended()) {
    warnings_.push_back(
        checker_.admitted() == 0
            ? fmt::format("{} was cut short before its first whole "
                          "chunk, and holds no samples",
                          name_)
            : fmt::format("{} was cut short (a killed profiler, a "
                          "full disk or a partial copy); it is "
                          "read up to its last whole chunk",
                          name_));
  }
}

}  // namespace gpuprof::capture
