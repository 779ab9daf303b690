#include <sys/mman.h>
#include <zlib.h>

#include <catch2/catch.hpp>
#include <random>

#include "lib/analysis/diagnosis.h"
#include "lib/analysis/query/rows.h"
#include "lib/base/error.h"
#include "lib/capture/format.h"
#include "lib/os/file.h"
#include "lib/profile/open.h"
#include "lib/profile/time_limits.h"
#include "lib/profile/traces/json/json_text.h"

namespace gpuprof {
namespace {

constexpr std::string_view kTrace = R"json({
"distributedInfo": {"rank": 3}, "deviceProperties": [{"id": 0, "name": "A"}],
"baseTimeNanoseconds": 1700000000000000000, "host_name": "h\u00e9",
"traceEvents": [
{"ph":"M","name":"thread_name","pid":1,"tid":1,"args":{"name":"thread 1 (py)"}},
{"ph":"X","cat":"python_function","name":"a.py(1): f","pid":1,"tid":1,"ts":10,"dur":90},
{"ph":"X","cat":"python_function","name":"<built-in function g>","pid":1,"tid":1,
 "ts":11,"dur":4,"args":{"CallFrom":"a.py:2"}},
{"ph":"X","cat":"user_annotation","name":"ProfilerStep#1","pid":1,"tid":1,"ts":12,"dur":80},
{"ph":"X","cat":"cpu_op","name":"aten::mm","pid":1,"tid":1,"ts":20.5,"dur":30.25},
{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":1,"tid":1,"ts":25,"dur":5,
 "args":{"correlation":7}},
{"ph":"X","cat":"kernel","name":"k\"","pid":0,"tid":7,"ts":40,"dur":20,
 "args":{"device":0,"stream":7,"correlation":7,"grid":[1,2,3],"block":[4,5,6]}}
]})json";

profile::Profile open_bytes(std::string_view bytes) {
  const os::Fd file(::memfd_create("trace", MFD_CLOEXEC));
  REQUIRE(os::write_all(file.get(), bytes));
  return profile::open_files({os::path_of(file.get())}, {});
}

std::string gzipped(std::string text) {
  constexpr int kGzipWrapper = 16;
  std::string packed(2 * text.size(), '\0');
  z_stream stream = {};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
               MAX_WBITS + kGzipWrapper, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

// What timeline.h and time_limits.h promise.
bool has_sound_spans(const profile::Profile& profile) {
  for (const std::vector<profile::Span>& spans : profile.timeline.spans) {
    Nanos last = 0;
    for (const profile::Span& span : spans) {
      if (last > span.start || span.end <= span.start ||
          span.end > profile::kLongestTime) {
        return false;
      }
      last = span.end;
    }
  }
  return profile.timeline.spans.size() == profile.threads.size();
}

void analyse(const profile::Profile& profile) {
  REQUIRE(has_sound_spans(profile));
  const analysis::View view(profile, {});
  group(view, view.samples(), analysis::Grouping::kLine);
  diagnose(view);
}

}  // namespace

TEST_CASE("microseconds are read to the nanosecond") {
  using profile::traces::parse_microseconds;
  CHECK(parse_microseconds("1700000000000000.001") == 1700000000000000001);
  CHECK(parse_microseconds("1.7599999") == 1760);
  CHECK(parse_microseconds("-2.5e1") == -25000);
  for (const char* other :
       {"", "nan", "inf", "1e300", "9223372036854775807", "1.x"}) {
    CHECK_FALSE(parse_microseconds(other));
  }
}

TEST_CASE("a trace fills a profile's timeline") {
  const profile::Profile profile = open_bytes(kTrace);
  REQUIRE(profile.captures.size() == 1);
  CHECK(profile.captures[0].is_trace);
  CHECK(profile.captures[0].start_realtime == 1700000000000010000);
  CHECK(profile.duration == 90 * kMicrosecond);
  CHECK(profile.processes.at(0).host == "hé");
  CHECK(profile.threads.at(0).name == "py");

  std::vector<std::string> innermost;
  for (const profile::Span& span : profile.timeline.spans.at(0)) {
    innermost.push_back(
        profile.stacks.top(profile.cells[span.cell].stack).name);
  }
  const std::string step = "ProfilerStep#1";
  CHECK(innermost == std::vector<std::string>{"f", "g", step, step, "aten::mm",
                                              "cudaLaunchKernel", "aten::mm",
                                              step, "f"});
  REQUIRE(profile.timeline.events.size() == 2);
  CHECK(profile.timeline.events[0].correlation == 7);
  CHECK(profile.timeline.events[1].correlation == 7);
  CHECK(profile.timeline.events[1].start == 30 * kMicrosecond);
}

TEST_CASE("a trace cut anywhere opens with a warning, or is refused") {
  const std::string whole =
      GENERATE(std::string(kTrace), gzipped(std::string(kTrace)));
  std::size_t opened = 0;
  for (std::size_t size = 1; size < whole.size(); ++size) {
    try {
      const profile::Profile profile = open_bytes(whole.substr(0, size));
      REQUIRE_FALSE(profile.notices.empty());
      ++opened;
    } catch (const Error&) {
      REQUIRE(opened == 0);
    }
  }
  CHECK(opened > whole.size() / 3);
}

TEST_CASE("a capture's times may jump anywhere") {
  constexpr Nanos kMost = std::numeric_limits<Nanos>::max();
  constexpr std::array<Nanos, 5> kTimes = {0, 1, kSecond, kMost / 2, kMost};
  std::mt19937_64 random(2);
  const auto any_time = [&] { return kTimes[random() % kTimes.size()]; };
  for (int round = 0; round < 200; ++round) {
    std::string file = capture::file_header();
    for (int sequence = 0; sequence < 4; ++sequence) {
      v1::Chunk chunk;
      chunk.set_sequence(sequence);
      chunk.set_reset(true);
      chunk.set_begin_ns(any_time());
      chunk.set_end_ns(std::max(chunk.begin_ns(), any_time()));
      chunk.mutable_clock()->set_realtime_ns(any_time());
      chunk.mutable_clock()->set_monotonic_ns(-any_time());
      v1::Samples& samples = *chunk.mutable_samples();
      samples.add_weight_ns(chunk.end_ns() - chunk.begin_ns());
      samples.add_unsampled_ns(0);
      samples.add_tick_delta(0);
      samples.add_thread(1);
      samples.add_stack(0);
      samples.add_activity(v1::ACTIVITY_RUNNING);
      samples.add_holds_gil(sequence % 2 == 0);
      samples.add_syscall(0);
      file += capture::encode_chunk(chunk);
    }
    const profile::Profile profile = open_bytes(file);
    REQUIRE(std::ranges::is_sorted(profile.captures.at(0).ticks));
    analyse(profile);
  }
}

}  // namespace gpuprof
