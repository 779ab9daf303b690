// Whether two measurements differ by more than their noise.
#pragma once

#include <array>
#include <vector>

namespace gpuprof::diff {

template <typename T>
using Both = std::array<T, 2>;
inline constexpr std::size_t kBefore = 0;
inline constexpr std::size_t kAfter = 1;

// One value for each block of a capture's time. Neighbouring samples are alike,
// so noise is judged by how whole blocks differ.
using Series = std::vector<double>;

double total(const Series& series);

struct Estimate {
  double value = 0;
  Series errors = {};  // What each block adds to the error of the value.
  // What sampling alone causes. Blocks can agree by chance, as empty ones do.
  double least_variance = 0;

  Estimate& operator+=(const Estimate& other);
  double variance() const;
};

// The amount for one unit of work.
Estimate ratio(const Series& amounts, const Series& work);

// The size that the difference of two estimates passes by chance, in any of
// `tests` such comparisons, once in a hundred times. Infinite with too few
// blocks. `seconds` are the lengths of the captures.
double noise(const Both<Estimate>& estimates, const Both<double>& seconds,
             std::size_t tests);

// The same by a test of logarithms, in the direction in which the estimates
// differ. Both must be positive.
double noise_as_factor(Both<Estimate> estimates, const Both<double>& seconds,
                       std::size_t tests);

}  // namespace gpuprof::diff
