#include "lib/os/read_ahead.h"

#include <algorithm>

namespace gpuprof::os {

void ReadAhead::begin_round() {
  is_in_round_ = true;
  asked_.clear();
  memory_.read_all(plan_);
  ahead_ = plan_;
}

void ReadAhead::end_round() {
  // Beyond this, the bytes cost more than the calls.
  constexpr std::size_t kMaxBytes = 64 << 10;
  is_in_round_ = false;
  ahead_ = {};
  if (asked_ != expected_) {
    expected_.swap(asked_);
    plan_.clear();
    return;
  }
  if (!plan_.empty()) return;
  std::size_t total = 0;
  for (const auto& [address, size] : expected_) total += size;
  if (total > kMaxBytes) return;
  bytes_.resize(total);
  std::span<std::byte> space = bytes_;
  for (const auto& [address, size] : expected_) {
    plan_.push_back({address, space.first(size)});
    space = space.subspan(size);
  }
}

std::size_t ReadAhead::read_some(Address address, std::span<std::byte> into) {
  ahead_ = {};
  return memory_.read_some(address, into);
}

void ReadAhead::read_all(std::span<ReadRequest> requests) {
  if (!is_in_round_) return memory_.read_all(requests);
  for (const ReadRequest& request : requests) {
    asked_.emplace_back(request.address, request.into.size());
  }
  // All or none, since the requests of one call belong to one moment.
  const auto is_same = [](const ReadRequest& a, const ReadRequest& b) {
    return a.address == b.address && a.into.size() == b.into.size();
  };
  if (requests.size() > ahead_.size() ||
      !std::ranges::equal(requests, ahead_.first(requests.size()), is_same)) {
    ahead_ = {};
    return memory_.read_all(requests);
  }
  for (ReadRequest& request : requests) {
    std::ranges::copy(ahead_.front().into, request.into.begin());
    request.done = ahead_.front().done;
    ahead_ = ahead_.subspan(1);
  }
}

}  // namespace gpuprof::os
