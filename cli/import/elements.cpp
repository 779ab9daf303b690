#include "cli/import/elements.h"

namespace gpuprof::cli::traces {

Elements::Elements(JsonStream& stream, int depth, bool reads_ahead)
    : stream_(stream),
      depth_(depth),
      policy_(reads_ahead ? std::launch::async | std::launch::deferred
                          : std::launch::deferred) {
  begin_batch();
}

void Elements::begin_batch() {
  filling_ = std::async(policy_, [this] { fill(coming_); });
}

void Elements::fill(Batch& batch) {
  constexpr std::size_t kBatchBytes = 512 << 10;
  batch.text.clear();
  batch.ends.clear();
  while (batch.text.size() < kBatchBytes) {
    if (stream_.skip_if(',')) continue;
    batch.is_closed = stream_.skip_if(']');
    const auto element = batch.is_closed ? std::nullopt : stream_.value(depth_);
    if (!element) {
      batch.is_last = true;
      break;
    }
    batch.text += *element;
    batch.ends.push_back(batch.text.size());
    batch.text += ',';
  }
  batch.text.append(JsonStream::kPadding, ' ');
}

std::optional<std::string_view> Elements::next() {
  while (taken_ == current_.ends.size()) {
    if (current_.is_last) return std::nullopt;
    filling_.get();
    std::swap(current_, coming_);
    taken_ = 0;
    if (!current_.is_last) begin_batch();
  }
  const std::size_t start = taken_ == 0 ? 0 : current_.ends[taken_ - 1] + 1;
  return std::string_view(current_.text)
      .substr(start, current_.ends[taken_++] - start);
}

}  // namespace gpuprof::cli::traces
