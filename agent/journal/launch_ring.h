#pragma once

#include <cstdint>
#include <vector>

namespace gpuprof::agent {

// The latest launches by correlation id, kept until the GPU's records of them
// arrive. Nothing says when the last has, and a launch into a graph has none.
// The journal's lock guards it.
class LaunchRing {
 public:
  struct Launch {
    std::uint32_t correlation = 0;
    std::uint32_t stack = 0;
    std::uint32_t tid : 31 = 0;
    std::uint32_t of_graph : 1 = 0;
  };

  explicit LaunchRing(std::size_t capacity) : mask_(capacity - 1) {
    launches_.reserve(capacity);
  }

  void add(const Launch& launch) {
    if (launches_.size() <= mask_) launches_.emplace_back();
    std::size_t place = end_++;
    // Threads overtake each other between getting an id and coming here.
    for (; place > begin() &&
           is_before(launch.correlation, at(place - 1).correlation);
         --place) {
      at(place) = at(place - 1);
    }
    at(place) = launch;
  }

  const Launch* find(std::uint32_t correlation) {
    // Records mostly come in the order of their launches.
    for (const std::size_t guess : {found_ + 1, found_}) {
      if (guess >= begin() && guess < end_ &&
          at(guess).correlation == correlation) {
        return &at(found_ = guess);
      }
    }
    std::size_t low = begin();
    for (std::size_t high = end_; low < high;) {
      const std::size_t middle = low + (high - low) / 2;
      if (is_before(at(middle).correlation, correlation)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (low == end_ || at(low).correlation != correlation) return nullptr;
    return &at(found_ = low);
  }

  std::vector<Launch>& all() { return launches_; }

 private:
  // Ids wrap around.
  static bool is_before(std::uint32_t a, std::uint32_t b) {
    return static_cast<std::int32_t>(a - b) < 0;
  }
  std::size_t begin() const { return end_ - launches_.size(); }
  Launch& at(std::size_t place) { return launches_[place & mask_]; }

  std::size_t mask_;  // The capacity is a power of two.
  std::vector<Launch> launches_;
  std::size_t end_ = 0;
  std::size_t found_ = 0;
};

}  // namespace gpuprof::agent
