#include "lib/analysis/diff/noise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

namespace gpuprof::diff {
namespace {

constexpr double kFalseAlarms = 0.01;
constexpr std::size_t kFewestBlocks = 3;
// From a few blocks, a higher estimate is mostly chance.
constexpr double kMaxCorrelation = 0.7;

double squares(const Series& errors) {
  return std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0);
}

// By how much blocks that resemble their neighbours understate the variance,
// for a first-order autoregression.
double inflation(const Series& errors) {
  const double all = squares(errors);
  if (all == 0) return 1;
  const double correlation =
      std::clamp(std::inner_product(errors.begin() + 1, errors.end(),
                                    errors.begin(), 0.0) /
                     all,
                 0.0, kMaxCorrelation);
  return (1 + correlation) / (1 - correlation);
}

// P(|T| <= sqrt(freedom) tan(angle)) for Student's T, which for whole degrees
// of freedom is a finite series in the cosine.
double student_within(double angle, int freedom) {
  const bool odd = freedom % 2 == 1;
  const double cosine = std::cos(angle);
  double sum = 0;
  double term = odd ? cosine : 1;
  for (int power = odd ? 1 : 0; power <= freedom - 2; power += 2) {
    sum += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  sum *= std::sin(angle);
  return odd ? 2 / std::numbers::pi * (angle + sum) : sum;
}

double student_quantile(double two_tails, int freedom) {
  constexpr int kHalvings = 40;
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = (low + high) / 2;
    (1 - student_within(middle, freedom) > two_tails ? low : high) = middle;
  }
  return std::sqrt(freedom) * std::tan(high);
}

}  // namespace

double total(const Series& series) {
  return std::accumulate(series.begin(), series.end(), 0.0);
}

Estimate& Estimate::operator+=(const Estimate& other) {
  value += other.value;
  errors.resize(other.errors.size());
  std::ranges::transform(errors, other.errors, errors.begin(), std::plus());
  least_variance += other.least_variance;
  return *this;
}

double Estimate::variance() const {
  const auto blocks = static_cast<double>(errors.size());
  if (blocks < 2) return std::numeric_limits<double>::infinity();
  return std::max(least_variance,
                  squares(errors) * blocks / (blocks - 1) * inflation(errors));
}

Estimate ratio(const Series& amounts, const Series& work) {
  const double all_work = total(work);
  Estimate estimate{.errors = Series(work.size())};
  if (all_work <= 0) return estimate;
  estimate.value = total(amounts) / all_work;
  for (std::size_t block = 0; block < work.size(); ++block) {
    estimate.errors[block] =
        (amounts[block] - estimate.value * work[block]) / all_work;
  }
  return estimate;
}

// Welch's test, with Bonferroni's correction.
double noise(const Both<Estimate>& estimates, const Both<double>& seconds,
             std::size_t tests) {
  // A short capture can miss the rare bursts that a long one shows. If nothing
  // changed, a second of either varies as much.
  double of_one_second = 0;
  for (const std::size_t side : {kBefore, kAfter}) {
    if (estimates[side].errors.size() < kFewestBlocks) {
      return std::numeric_limits<double>::infinity();
    }
    of_one_second += estimates[side].variance() * seconds[side] *
                     seconds[side] / (seconds[kBefore] + seconds[kAfter]);
  }

  double variance = 0;
  double doubt = 0;
  for (const std::size_t side : {kBefore, kAfter}) {
    const Series& errors = estimates[side].errors;
    const double part =
        std::max(estimates[side].variance(), of_one_second / seconds[side]);
    const double freedom = std::max(
        2.0, static_cast<double>(errors.size() - 1) / inflation(errors));
    variance += part;
    doubt += part * part / freedom;
  }
  if (variance == 0) return 0;
  return std::sqrt(variance) *
         student_quantile(
             kFalseAlarms /
                 static_cast<double>(std::max<std::size_t>(tests, 1)),
             std::max(2, static_cast<int>(variance * variance / doubt)));
}

double noise_as_factor(Both<Estimate> estimates, const Both<double>& seconds,
                       std::size_t tests) {
  const double before = estimates[kBefore].value;
  const double direction = estimates[kAfter].value - before;
  for (Estimate& estimate : estimates) {
    for (double& error : estimate.errors) error /= estimate.value;
    estimate.least_variance /= estimate.value * estimate.value;
  }
  return before * std::abs(std::expm1(std::copysign(
                      noise(estimates, seconds, tests), direction)));
}

}  // namespace gpuprof::diff
