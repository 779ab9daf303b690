// Small profiles for the tests of findings, written as a story in time.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "lib/analysis/diagnosis.h"
#include "lib/base/text.h"
#include "lib/report/findings/findings.h"

namespace gpuprof::analysis::testing {

using Stack = std::vector<Frame>;  // Outermost first.

inline Frame python(const std::string& file, const std::string& name,
                    int line = 1) {
  return {.kind = Frame::Kind::kPython,
          .name = name,
          .qualified_name = name,
          .file = file,
          .line = line};
}
inline Frame own(const std::string& name, int line) {
  return python("/job/train.py", name, line);
}
inline Frame torch(const std::string& file, const std::string& name) {
  return python("/env/lib/python3.12/site-packages/torch/" + file, name);
}
inline Frame native(const std::string& name) {
  return {.kind = Frame::Kind::kNative, .name = name, .library = "/lib.so"};
}
inline Frame marker(std::string_view name) {
  return {.name = std::string(name)};
}

inline State running(bool holds_gil = true) {
  return {Activity::kRunning, holds_gil, ""};
}
inline State blocked(const std::string& syscall = "futex") {
  return {Activity::kBlocked, false, syscall};
}
inline State gil_wait() { return {Activity::kGilWait, false, ""}; }

// One capture at 100 Hz. Each thread's time goes on from where it last ended.
class ProfileBuilder {
 public:
  static constexpr Nanos kPeriod = 10 * kMillisecond;

  // Returns its main thread.
  std::uint32_t process(std::optional<int> rank = {}) {
    Process& process = profile_.processes.emplace_back();
    process.pid = process.namespace_pid =
        100 * static_cast<int>(profile_.processes.size());
    process.parent_pid = 1;
    process.rank = rank;
    profile_.threads.push_back({profile_.processes.size() - 1, process.pid,
                                process.pid, "MainThread"});
    return last_thread();
  }
  std::uint32_t thread_beside(std::uint32_t other, const std::string& name) {
    Thread thread = profile_.threads[other];
    thread.tid = thread.namespace_tid =
        thread.tid + static_cast<int>(profile_.threads.size());
    thread.name = name;
    profile_.threads.push_back(thread);
    return last_thread();
  }
  Process& process_of(std::uint32_t thread) {
    return profile_.processes[profile_.threads[thread].process];
  }

  // `ticks` samples of one stack.
  ProfileBuilder& spend(std::uint32_t thread, int ticks, const Stack& frames,
                        const State& state = running()) {
    const auto [known, is_new] =
        states_.try_emplace(state, profile_.states.size());
    if (is_new) profile_.states.push_back(state);
    const StackId id = stack(frames);
    const auto [entry, added] =
        cells_.try_emplace({thread, id, known->second}, profile_.cells.size());
    if (added) profile_.cells.push_back({thread, id, known->second});
    profile_.cells[entry->second].samples += ticks;
    profile_.cells[entry->second].time_ns += ticks * kPeriod;
    std::vector<Span>& spans = profile_.timeline.spans[thread];
    const Nanos start = spans.empty() ? 0 : spans.back().end;
    spans.push_back({start, start + ticks * kPeriod, entry->second});
    profile_.duration = std::max(profile_.duration, spans.back().end);
    return *this;
  }

  // A launch that returns at `start`, and its kernel from then on.
  void kernel(std::uint32_t thread, const Stack& frames, Nanos start,
              Nanos duration, const std::string& name = "gemm") {
    ++correlation_;
    event(thread, frames, {Source::kCall, EventType::Kind::kLaunch},
          "cudaLaunchKernel", start - kMicrosecond, kMicrosecond);
    event(thread, frames, {Source::kGpu, EventType::Kind::kKernel}, name, start,
          duration);
    work_[profile_.threads[thread].process].push_back(
        {start, duration, frameworks::work_of(name)});
  }
  void synchronize(std::uint32_t thread, const Stack& frames, Nanos start,
                   Nanos duration) {
    ++correlation_;
    event(thread, frames, {Source::kCall, EventType::Kind::kSync},
          "cudaStreamSynchronize", start, duration);
  }

  StackId stack(const Stack& frames) {
    StackId id = kEmptyStack;
    for (const Frame& frame : frames) {
      id = profile_.stacks.push(id, profile_.stacks.intern(frame));
    }
    return id;
  }
  Profile& profile() { return profile_; }

  // The result refers to this builder. Call it once.
  Diagnosis diagnose(const ViewOptions& options = {}) {
    Capture& capture = profile_.captures.emplace_back();
    capture.duration = profile_.duration;
    for (Nanos tick = kPeriod; tick <= capture.duration; tick += kPeriod) {
      capture.ticks.push_back(tick);
    }
    capture.tick_count = capture.ticks.size();
    capture.asked_rate_hz = asked_rate_hz;
    for (auto& [process, intervals] : work_) {
      Gpu& gpu = profile_.gpus.emplace_back();
      gpu.process = process;
      gpu.ordinal = 0;
      gpu.time = divide_time(std::move(intervals));
    }
    return analysis::diagnose(View(profile_, options));
  }

  double asked_rate_hz = 100;

 private:
  std::uint32_t last_thread() {
    profile_.timeline.spans.resize(profile_.threads.size());
    return profile_.threads.size() - 1;
  }
  void event(std::uint32_t thread, Stack frames,
             std::pair<Source, EventType::Kind> kind, const std::string& name,
             Nanos start, Nanos duration) {
    frames.push_back({.kind = kind.first == Source::kGpu ? Frame::Kind::kGpu
                                                         : Frame::Kind::kCall,
                      .name = name});
    const StackId id = stack(frames);
    const auto [entry, added] =
        event_cells_.try_emplace({thread, id}, profile_.events.size());
    if (added) {
      EventType& type = profile_.event_types.emplace_back();
      std::tie(type.source, type.kind) = kind;
      type.frame = profile_.stacks.top_id(id);
      profile_.events.push_back(
          {thread, id,
           static_cast<std::uint32_t>(profile_.event_types.size() - 1)});
    }
    ++profile_.events[entry->second].count;
    profile_.events[entry->second].time_ns += duration;
    profile_.timeline.events.push_back(
        {start, duration, entry->second, correlation_});
  }

  Profile profile_;
  std::map<State, std::uint32_t> states_;
  std::map<std::tuple<std::uint32_t, StackId, std::uint32_t>, std::uint32_t>
      cells_;
  std::map<std::pair<std::uint32_t, StackId>, std::uint32_t> event_cells_;
  std::map<std::size_t, std::vector<Interval>> work_;
  std::uint32_t correlation_ = 0;
};

using Places = std::vector<std::string>;

// Each finding as "KIND FILE:LINE".
inline Places places(const Diagnosis& diagnosis) {
  Places result;
  for (const Finding& finding : diagnosis.findings) {
    result.push_back(std::string(finding.kind().name) + " " +
                     std::string(base_name(finding.file())) + ":" +
                     std::to_string(finding.line()));
  }
  return result;
}

inline std::string first_text(const Diagnosis& diagnosis) {
  return report::text_of(diagnosis.findings.at(0));
}

template <typename Details>
const Details& first_details(const Diagnosis& diagnosis) {
  return std::get<Details>(diagnosis.findings.at(0).details);
}

}  // namespace gpuprof::analysis::testing
