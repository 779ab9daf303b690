#include "cli/client/step_counter.h"

#include <fmt/core.h>

#include <array>
#include <fstream>

#include "lib/analysis/time/steps.h"
#include "lib/capture/trimming/trim.h"
#include "lib/report/output.h"

namespace gpuprof::cli {
namespace {

// Steps must look too short to count for this long before we give up: the first
// few can look so by chance.
constexpr Nanos kTooShortTimeout = 4 * kSecond;

struct Count {
  analysis::Steps steps;
  int tid = 0;
  std::size_t capture = 0;
  bool seen = false;
  Nanos duration = 0;
};

// Of the process that is furthest on.
Count count_steps(const profile::Profile& profile,
                  const std::string& function) {
  analysis::ViewOptions options;
  options.step_function = function;
  const analysis::View view(profile, options);
  Count count{.steps = {}, .duration = profile.duration};
  for (analysis::Steps& steps : find_steps(analysis::Evidence(view))) {
    if (count.seen && steps.steps.size() <= count.steps.steps.size()) continue;
    count.tid = profile.threads[steps.thread].tid;
    count.capture = view.process_of(profile.threads[steps.thread]).capture;
    count.steps = std::move(steps);
    count.seen = true;
  }
  return count;
}

void rewrite(const std::string& path, const v1::CountedSteps& steps,
             std::size_t counted_in) {
  std::ifstream input(path, std::ios::binary);
  report::Output output(path);
  capture::trim_to_steps(input, steps, counted_in,
                         [&](std::string_view bytes) { output.write(bytes); });
  output.flush();
}

}  // namespace

void StepCounter::read_new_chunks(const std::string& path) {
  std::ifstream input(path, std::ios::binary);
  input.seekg(bytes_read_);
  std::array<char, 1 << 16> block{};
  v1::Chunk chunk;
  while (input) {
    const std::streamsize size =
        input.read(block.data(), block.size()).gcount();
    bytes_read_ += size;
    reader_.append(std::string_view(block.data(), size));
    while (reader_.next(chunk)) loader_.add(chunk);
  }
}

bool StepCounter::is_done(const std::string& path) {
  const Nanos began = now();
  if (began < next_check_) return false;
  Count count;
  try {
    read_new_chunks(path);
    count = count_steps(loader_.current(), request_.function);
  } catch (const Error&) {
    return false;  // cut() reads the file again, and reports what is wrong.
  }
  // Finding steps takes longer as the capture grows, so limit it to a fifth of
  // the time.
  next_check_ = now() + 4 * (now() - began);

  if (count.steps.steps.size() > counted_) {
    counted_ = count.steps.steps.size();
    last_progress_ = began;
  }
  if (!count.steps.too_short) {
    too_short_since_.reset();
  } else if (!too_short_since_) {
    too_short_since_ = began;
  }
  // Wait for one step more, since the next samples can change how few steps are
  // counted.
  return count.steps.steps.size() > request_.steps ||
         began - too_short_since_.value_or(began) > kTooShortTimeout ||
         (request_.timeout > 0 && began - last_progress_ > request_.timeout);
}

std::optional<Error> StepCounter::cut(const std::string& path) const {
  const Count count =
      count_steps(profile::load_profile({path}), request_.function);
  const std::vector<analysis::Step>& steps = count.steps.steps;
  const auto shortfall = [&](const std::string& cause, const char* fix) {
    return Error(ErrorCode::kFailed,
                 fmt::format("{}, so the capture is of all {:.1f} s", cause,
                             to_seconds(count.duration)),
                 fix);
  };
  if (count.steps.too_short) {
    return shortfall("the steps are too short to count by sampling",
                     "--inject counts an optimizer's steps exactly; or try "
                     "--no-native --rate 5000");
  }
  if (count.steps.passes > 0 || count.steps.is_unclear) {
    return shortfall("the samples do not show where a step ends",
                     "name the function that makes a step with "
                     "--step-function, or try --no-native --rate 1000");
  }
  if (!count.seen) {
    return shortfall(
        request_.function.empty()
            ? "no optimizer step came"
            : fmt::format("no call of {} came", request_.function),
        "name the function that makes a step with --step-function, or wait "
        "longer with --duration");
  }
  if (steps.size() < request_.steps) {
    return shortfall(
        fmt::format("only {} of {} steps came", steps.size(), request_.steps),
        "ask for fewer, or wait longer with --duration");
  }
  v1::CountedSteps record;
  record.set_tid(count.tid);
  record.set_function(request_.function);
  record.set_sampled(count.steps.sampled);
  for (const analysis::Step& step : std::span(steps).first(request_.steps)) {
    record.add_start_ns(step.start);
    record.add_end_ns(step.end);
  }
  rewrite(path, record, count.capture);
  return std::nullopt;
}

}  // namespace gpuprof::cli
