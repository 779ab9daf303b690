#include "lib/cpython/frame_memory.h"

#include <algorithm>

#include "lib/arch/cpu.h"

namespace gpuprof::cpython {
namespace {

// Copying this many unwanted bytes costs about as much as one more range. It is
// under a page, so a merged range never spans an unmapped one.
constexpr Address kMergeGap = 2048;
constexpr int kTakesBetweenPruning = 32;
constexpr std::size_t kEagerPruningBytes = 1 << 20;
constexpr std::size_t kMaxBytes = 64 << 20;

}  // namespace

void FrameMemory::replan() {
  const bool prune = ++takes_since_pruning_ >= kTakesBetweenPruning ||
                     size_ > kEagerPruningBytes;
  kept_positions_ = !prune && ranges_.size() == planned_ && planned_ > 0;
  if (kept_positions_) return;
  if (prune) takes_since_pruning_ = 0;

  for (std::size_t i = 0; i < ranges_.size(); ++i) {
    Range& range = ranges_[i];
    if (!range.readable) {
      range.end = 0;
    } else if (prune || i >= planned_) {
      range.start = range.used_start;
      range.end = range.used_end;
    }
    if (prune) range = {.start = range.start, .end = range.end};
  }
  std::erase_if(ranges_, [](const Range& range) { return range.end == 0; });
  std::ranges::sort(ranges_, {}, &Range::start);

  planned_ = 0;
  for (const Range& range : ranges_) {
    if (planned_ > 0 && range.start <= ranges_[planned_ - 1].end + kMergeGap) {
      Range& last = ranges_[planned_ - 1];
      last.end = std::max(last.end, range.end);
      last.used_start = std::min(last.used_start, range.used_start);
      last.used_end = std::max(last.used_end, range.used_end);
    } else {
      ranges_[planned_++] = range;
    }
  }
  ranges_.resize(planned_);

  size_ = 0;
  for (Range& range : ranges_) {
    range.position = size_;
    size_ += range.end - range.start;
  }
  first_.resize(std::max(first_.size(), size_));
  second_.resize(first_.size());
}

void FrameMemory::request(const Range& range, std::vector<std::byte>& copy) {
  requests_.push_back(
      {range.start,
       std::span(copy).subspan(range.position, range.end - range.start)});
}

// Overwrites the ranges whose read failed. Their old contents could agree with
// the first copy by accident.
void FrameMemory::blank_failures(std::size_t first_request) {
  for (const os::ReadRequest& request :
       std::span(requests_).subspan(first_request)) {
    if (!request.done) std::ranges::fill(request.into, std::byte{0xFF});
  }
}

void FrameMemory::take(os::ReadRequest* before, os::ReadRequest& pivot,
                       bool twice, Address hot) {
  replan();
  // Rotate the ranges so that the hot one is read last before the pivot. The
  // second copy takes them in reverse.
  const std::size_t count = ranges_.size();
  const auto start = static_cast<std::size_t>(
      std::ranges::upper_bound(ranges_, hot, {}, &Range::start) -
      ranges_.begin());
  const auto in_turn = [&](std::size_t turn) -> Range& {
    return ranges_[start + turn < count ? start + turn : start + turn - count];
  };

  requests_.clear();
  if (before != nullptr) requests_.push_back(*before);
  const std::size_t first = requests_.size();
  for (std::size_t i = 0; i < count; ++i) request(in_turn(i), first_);
  requests_.push_back(pivot);
  for (std::size_t i = count; twice && i > 0; --i) {
    request(in_turn(i - 1), second_);
  }
  memory_.read_all(requests_);

  has_second_ = twice;
  if (before != nullptr) before->done = requests_.front().done;
  for (std::size_t i = 0; i < count; ++i) {
    in_turn(i).readable = requests_[first + i].done;
    kept_positions_ = kept_positions_ && in_turn(i).readable;
  }
  pivot.done = requests_[first + count].done;
  blank_failures(first + count + 1);
}

void FrameMemory::clear() {
  ranges_.clear();
  planned_ = size_ = 0;
  kept_positions_ = has_second_ = false;
}

void FrameMemory::release() {
  clear();
  ranges_.shrink_to_fit();
  first_ = std::vector<std::byte>();
  second_ = std::vector<std::byte>();
}

void FrameMemory::adopt(const os::ListRequest& list) {
  if (list.records.empty()) return;
  first_.resize(std::max(first_.size(), size_ + list.records.size()));
  second_.resize(first_.size());
  std::memcpy(std::span(first_).subspan(size_).data(), list.records.data(),
              list.records.size());
  recent_ = ranges_.size();
  for (std::size_t i = 0, count = list.count(); i < count; ++i) {
    Range& range = ranges_.emplace_back();
    range.start = list.address(i);
    range.end = range.start + list.node_size;
    range.position = size_ + list.position(i);
  }
  size_ += list.records.size();
}

std::optional<FrameMemory::Position> FrameMemory::search(Address address,
                                                         std::size_t size) {
  if (++recent_ < ranges_.size() && ranges_[recent_].holds(address, size)) {
    return ranges_[recent_].use(address, size);
  }
  const auto planned = std::span(ranges_).first(planned_);
  const auto after =
      std::ranges::upper_bound(planned, address, {}, &Range::start);
  recent_ = after - planned.begin() - 1;
  if (after != planned.begin() && ranges_[recent_].holds(address, size)) {
    return ranges_[recent_].use(address, size);
  }
  // Search only the last few fetched ranges, or a deep stack would take
  // quadratic time.
  constexpr std::size_t kFetchesSearched = 8;
  for (recent_ = std::max(planned_ + kFetchesSearched, ranges_.size()) -
                 kFetchesSearched;
       recent_ < ranges_.size(); ++recent_) {
    if (ranges_[recent_].holds(address, size)) {
      return ranges_[recent_].use(address, size);
    }
  }
  return fetch(address, size);
}

std::optional<FrameMemory::Position> FrameMemory::fetch(Address address,
                                                        std::size_t size) {
  // A walk goes from callee to caller, and callers mostly lie just below.
  const Address start = std::max(address & ~(arch::kMinPageSize - 1),
                                 address - std::min(address, kMergeGap));
  Range range{.start = start, .end = address + size, .position = size_};
  const std::size_t length = range.end - range.start;
  if (range.end < address || size_ + length > kMaxBytes) return std::nullopt;

  first_.resize(std::max(first_.size(), size_ + length));
  second_.resize(first_.size());
  if (!memory_.read(start, std::span(first_).subspan(size_, length))) {
    return std::nullopt;
  }
  size_ += length;
  recent_ = ranges_.size();
  return ranges_.emplace_back(range).use(address, size);
}

void FrameMemory::complete_second_copy() {
  if (has_second_ && ranges_.size() == planned_) return;
  requests_.clear();
  for (auto range = ranges_.rbegin(); range != ranges_.rend(); ++range) {
    request(*range, second_);
  }
  memory_.read_all(requests_);
  blank_failures(0);
}

}  // namespace gpuprof::cpython
