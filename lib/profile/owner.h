// The parts of a training job's state.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "lib/capture/markers.h"
#include "lib/profile/stack_tree.h"

namespace gpuprof::profile {

// In the order of capture::kOwnerMarkers.
enum class Owner : std::uint8_t {
  kParameters,
  kGradients,
  kOptimizerState,
  kBuffers
};

inline constexpr std::array kOwners = {Owner::kParameters, Owner::kGradients,
                                       Owner::kOptimizerState, Owner::kBuffers};

constexpr std::string_view marker_of(Owner owner) {
  return capture::kOwnerMarkers[static_cast<std::size_t>(owner)];
}

inline bool is_owner_marker(const Frame& frame) {
  return frame.kind == Frame::Kind::kMarker &&
         std::ranges::count(capture::kOwnerMarkers, frame.name) > 0;
}

class OwnedBytes {
 public:
  std::uint64_t& operator[](Owner owner) {
    return bytes_[static_cast<std::size_t>(owner)];
  }
  std::uint64_t operator[](Owner owner) const {
    return bytes_[static_cast<std::size_t>(owner)];
  }
  OwnedBytes& operator+=(const OwnedBytes& more) {
    for (const Owner owner : kOwners) (*this)[owner] += more[owner];
    return *this;
  }
  std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const std::uint64_t part : bytes_) sum += part;
    return sum;
  }

 private:
  std::array<std::uint64_t, kOwners.size()> bytes_ = {};
};

}  // namespace gpuprof::profile
