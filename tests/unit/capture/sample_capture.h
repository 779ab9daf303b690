#pragma once

#include <sstream>

#include "daemon/recording/recorder.h"
#include "lib/analysis/query/rows.h"
#include "lib/base/text.h"

namespace gpuprof {

// Records a capture of one thread, from stacks written as "a;b;c".
class SampleCapture {
 public:
  explicit SampleCapture(const sampling::Options& options = {})
      : recorder_(
            options, v1::SAMPLER_UNSPECIFIED, 0,
            [this](std::string_view piece) { pieces.emplace_back(piece); }) {
    batch_.descriptions.processes.emplace_back().set_id(1);
    v1::Thread& thread = batch_.descriptions.threads.emplace_back();
    thread.set_id(2);
    thread.set_process(1);
    thread.set_name("worker");
  }

  // A name that begins with "lib" is from an installed package.
  SampleCapture& add(std::string_view stack, int ticks, Nanos weight,
                     sampling::Condition condition = {
                         .activity = v1::ACTIVITY_RUNNING}) {
    const auto names = split(stack, ";");
    batch_.changes.push_back({0, 1, 2, condition, 0, 0, names.size(), nullptr});
    for (const std::string_view name : names) {
      auto code = std::make_shared<cpython::Code>();
      code->serial = ++serial_;
      code->name = code->qualified_name = name;
      code->file =
          name.starts_with("lib") ? "/x/site-packages/lib.py" : "own.py";
      batch_.frames.push_back({code, 7});
    }
    batch_.ticks.assign(ticks, {weight, 0});
    recorder_.record(batch_);
    batch_ = {};
    return *this;
  }

  // The thread stays as it was.
  SampleCapture& add(std::vector<sampling::Tick> ticks) {
    batch_.ticks = std::move(ticks);
    recorder_.record(batch_);
    batch_ = {};
    return *this;
  }

  SampleCapture& add(const v1::AgentBatch& message, bool is_last = false) {
    recorder_.record(sampling::AgentEvents{
        .process = 1, .is_last = is_last, .batch = message});
    return *this;
  }

  std::string finish() {
    batch_.end = v1::End::WINDOW_OVER;
    recorder_.record(batch_);
    std::string bytes;
    for (const std::string& piece : pieces) bytes += piece;
    return bytes;
  }

  std::vector<std::string> pieces;  // The header, then each chunk.

 private:
  recording::Recorder recorder_;
  sampling::SampleBatch batch_;
  std::uint64_t serial_ = 0;
};

inline profile::Profile load_bytes(const std::string& bytes) {
  std::istringstream input(bytes);
  return profile::load_profile(input, "test");
}

inline std::uint64_t samples_in(const profile::Profile& profile) {
  std::uint64_t samples = 0;
  for (const profile::Cell& cell : profile.cells) samples += cell.samples;
  return samples;
}

}  // namespace gpuprof
