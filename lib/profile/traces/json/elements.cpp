#include "lib/profile/traces/json/elements.h"

namespace gpuprof::profile::traces {
namespace {

constexpr std::size_t kBatchBytes = 64 << 10;
// Read far ahead, since waking a thread can take as long as parsing many
// batches.
constexpr std::size_t kBytesAhead = 4 << 20;

}  // namespace

Elements::Elements(JsonStream& stream, int depth, bool reads_ahead)
    : stream_(stream), depth_(depth) {
  if (!reads_ahead) return;
  try {
    reader_ =
        std::jthread([this](const std::stop_token& stop) { read_ahead(stop); });
  } catch (const std::system_error&) {
    // No thread can be started, so take_batch() does the reading.
  }
}

Elements::Batch Elements::read_batch(JsonStream& stream, int depth) {
  Batch batch;
  try {
    batch.text.reserve(kBatchBytes + kBatchBytes / 4);
    while (batch.text.size() < kBatchBytes) {
      if (stream.skip_if(',')) continue;
      batch.is_closed = stream.skip_if(']');
      const auto element = batch.is_closed ? std::nullopt : stream.value(depth);
      if (!element) {
        batch.is_last = true;
        break;
      }
      batch.text += *element;
      batch.ends.push_back(batch.text.size());
      batch.text += ',';
    }
    batch.text.append(JsonStream::kPadding, ' ');
  } catch (const std::exception&) {
    batch.failure = std::current_exception();
    batch.is_last = true;
  }
  return batch;
}

void Elements::read_ahead(const std::stop_token& stop) {
  for (bool is_last = false; !is_last && !stop.stop_requested();) {
    Batch batch = read_batch(stream_, depth_);
    is_last = batch.is_last;
    std::unique_lock lock(mutex_);
    ready_bytes_ += batch.text.size();
    ready_.push_back(std::move(batch));
    changed_.notify_one();
    if (ready_bytes_ > kBytesAhead && !is_last) {
      changed_.wait(lock, stop, [&] { return ready_bytes_ < kBytesAhead / 2; });
    }
  }
}

Elements::Batch Elements::take_batch() {
  if (!reader_.joinable()) return read_batch(stream_, depth_);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !ready_.empty(); });
  Batch batch = std::move(ready_.front());
  ready_.pop_front();
  ready_bytes_ -= batch.text.size();
  if (ready_bytes_ < kBytesAhead / 2) changed_.notify_one();
  return batch;
}

std::optional<std::string_view> Elements::next() {
  while (taken_ == current_.ends.size()) {
    if (current_.is_last) return std::nullopt;
    current_ = take_batch();
    taken_ = 0;
    if (current_.failure) std::rethrow_exception(current_.failure);
  }
  const std::size_t start = taken_ == 0 ? 0 : current_.ends[taken_ - 1] + 1;
  return std::string_view(current_.text)
      .substr(start, current_.ends[taken_++] - start);
}

}  // namespace gpuprof::profile::traces
