#include "lib/profile/chunks/profile_loader.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <tuple>

#include "lib/base/bytes.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/capture/reader.h"
#include "lib/profile/chunks/event_loader.h"
#include "lib/profile/profile.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

Activity to_activity(int activity) {
  switch (activity) {
    case v1::ACTIVITY_RUNNING:
      return Activity::kRunning;
    case v1::ACTIVITY_BLOCKED:
      return Activity::kBlocked;
    case v1::ACTIVITY_GIL_WAIT:
      return Activity::kGilWait;
    case v1::ACTIVITY_STOPPED:
      return Activity::kStopped;
    default:
      return Activity::kUnknown;
  }
}

Frame::Kind to_kind(int kind) {
  switch (kind) {
    case v1::Frame::PYTHON:
      return Frame::Kind::kPython;
    case v1::Frame::NATIVE:
      return Frame::Kind::kNative;
    case v1::Frame::RANGE:
      return Frame::Kind::kRange;
    default:
      return Frame::Kind::kMarker;
  }
}

constexpr std::size_t kNoProcess = std::numeric_limits<std::size_t>::max();

// Translates one producer's ids into the profile's.
struct Producer {
  std::optional<Nanos> start;
  Nanos end = 0;  // Of its last chunk, from `start`.
  std::size_t capture = 0;
  std::string host;
  std::vector<std::string> strings;
  std::vector<FrameId> frames;
  std::vector<StackId> stacks;
  std::unordered_map<std::uint32_t, std::size_t> processes;
  std::unordered_map<std::uint32_t, std::uint32_t> threads;
};

}  // namespace

class ChunkLoader {
 public:
  explicit ChunkLoader(const LoadOptions& options) : options_(options) {}

  void read(std::istream& input, const std::string& name);
  Profile& profile() { return profile_; }
  Profile finish() &&;

 private:
  using CellKey = std::tuple<std::uint32_t, StackId, std::uint32_t>;
  struct CellHash {
    std::size_t operator()(const CellKey& key) const {
      return hash_of(std::get<0>(key), std::get<1>(key), std::get<2>(key));
    }
  };

  void begin_capture(Producer& producer, const v1::Chunk& chunk);
  void add_tables(Producer& producer, const v1::Chunk& chunk);
  void add_descriptions(Producer& producer, const v1::Chunk& chunk);
  void add_samples(Producer& producer, const v1::Chunk& chunk);
  void add_events(Producer& producer, const v1::Chunk& chunk);
  void add_span(std::uint32_t thread, Span span);
  void add_timing(Producer& producer, const v1::Chunk& chunk);
  std::size_t process_index(Producer& producer, std::uint32_t id);
  std::uint32_t thread_index(Producer& producer, std::uint32_t id);
  std::uint32_t state_index(const State& state);

  LoadOptions options_;
  Profile profile_;
  EventLoader events_{profile_, options_};
  std::unordered_map<std::uint64_t, Producer> producers_;
  std::map<State, std::uint32_t> states_;
  std::unordered_map<CellKey, std::size_t, CellHash> cells_;
};

void ChunkLoader::read(std::istream& input, const std::string& name) {
  capture::Reader reader(input, name);
  v1::Chunk chunk;
  while (reader.next(chunk)) {
    Producer& producer = producers_[chunk.producer()];
    if (!producer.start) begin_capture(producer, chunk);
    add_tables(producer, chunk);
    add_descriptions(producer, chunk);
    add_samples(producer, chunk);
    add_events(producer, chunk);
    add_timing(producer, chunk);
  }
  for (const std::string& warning : reader.warnings()) {
    profile_.notices.push_back({warning});
  }
}

void ChunkLoader::begin_capture(Producer& producer, const v1::Chunk& chunk) {
  producer.start = chunk.begin_ns();
  producer.capture = profile_.captures.size();
  // Unsigned, so that a damaged file's times wrap around.
  const v1::ClockOffset& measured = chunk.info().clock_offset();
  const std::uint64_t offset =
      chunk.info().has_clock_offset()
          ? measured.offset_ns()
          : static_cast<std::uint64_t>(chunk.clock().realtime_ns()) -
                chunk.clock().monotonic_ns();
  const Nanos realtime = std::clamp<Nanos>(
      static_cast<Nanos>(offset + chunk.begin_ns()), 0, kLatestTime);
  profile_.captures.push_back({.start_realtime = realtime,
                               .remote_host = measured.host(),
                               .clock_error = measured.error_ns()});
  if (profile_.start_realtime == 0) profile_.start_realtime = realtime;
}

Profile ChunkLoader::finish() && {
  // A cut may have taken a thread's record, and left its samples.
  const std::size_t nameless = profile_.processes.size();
  for (Thread& thread : profile_.threads) {
    if (thread.process != kNoProcess) continue;
    thread.process = nameless;
    profile_.processes.resize(nameless + 1);
  }
  events_.finish();
  profile_.timeline.spans.resize(profile_.threads.size());
  return std::move(profile_);
}

void ChunkLoader::add_tables(Producer& producer, const v1::Chunk& chunk) {
  if (chunk.reset()) {
    producer.strings = {""};
    producer.frames = {profile_.stacks.intern({.name = "[unknown]"})};
    producer.stacks = {kEmptyStack};
    producer.host = chunk.info().host();
    profile_.captures[producer.capture].asked_rate_hz = chunk.info().rate_hz();
    profile_.rate_hz = std::max(profile_.rate_hz, chunk.info().rate_hz());
  }
  std::vector<std::string>& strings = producer.strings;
  for (const std::string& text : chunk.strings()) {
    strings.push_back(valid_utf8(text));
  }
  for (const v1::Frame& frame : chunk.frames()) {
    producer.frames.push_back(profile_.stacks.intern({
        .kind = to_kind(frame.kind()),
        .name = strings[frame.name()],
        .qualified_name = strings[frame.qualified_name()],
        .file = strings[frame.file()],
        .line = static_cast<int>(frame.line()),
        .function_line = static_cast<int>(frame.function_line()),
        .library = strings[frame.library()],
        .address = frame.address(),
        .inlined = frame.inlined(),
        .interpreter = frame.interpreter(),
    }));
  }
  for (int i = 0; i < chunk.stack_parents_size(); ++i) {
    producer.stacks.push_back(
        profile_.stacks.push(producer.stacks[chunk.stack_parents(i)],
                             producer.frames[chunk.stack_frames(i)]));
  }
}

// A record may come later than the first samples that refer to it.
std::size_t ChunkLoader::process_index(Producer& producer, std::uint32_t id) {
  const auto [entry, added] =
      producer.processes.try_emplace(id, profile_.processes.size());
  if (added) profile_.processes.emplace_back().capture = producer.capture;
  return entry->second;
}

std::uint32_t ChunkLoader::thread_index(Producer& producer, std::uint32_t id) {
  const auto [entry, added] =
      producer.threads.try_emplace(id, profile_.threads.size());
  if (added) profile_.threads.emplace_back().process = kNoProcess;
  return entry->second;
}

std::uint32_t ChunkLoader::state_index(const State& state) {
  const auto [entry, added] =
      states_.try_emplace(state, profile_.states.size());
  if (added) profile_.states.push_back(state);
  return entry->second;
}

void ChunkLoader::add_descriptions(Producer& producer, const v1::Chunk& chunk) {
  const std::string& remote = profile_.captures[producer.capture].remote_host;
  for (const v1::Process& record : chunk.processes()) {
    const std::size_t index = process_index(producer, record.id());
    const DroppedEvents dropped = profile_.processes[index].dropped;
    profile_.processes[index] = to_process(record);
    profile_.processes[index].dropped = dropped;
    profile_.processes[index].is_remote = !remote.empty();
    profile_.processes[index].host = remote.empty() ? producer.host : remote;
    profile_.processes[index].capture = producer.capture;
  }
  for (const v1::Thread& record : chunk.threads()) {
    const std::uint32_t index = thread_index(producer, record.id());
    profile_.threads[index] = {process_index(producer, record.process()),
                               record.tid(), record.namespace_tid(),
                               record.name()};
  }
  for (const v1::Task& task : chunk.tasks()) {
    profile_.tasks.push_back({process_index(producer, task.process()),
                              task.name(), producer.stacks[task.stack()]});
  }
  for (const v1::Notice& notice : chunk.notices()) {
    profile_.notices.push_back(
        {remote.empty() ? notice.text() : remote + ": " + notice.text(),
         notice.fix(), notice.target_failed()});
  }
  if (const v1::CountedSteps& steps = chunk.steps(); chunk.has_steps()) {
    CountedSteps& counted = profile_.captures[producer.capture].steps = {
        steps.tid(), steps.function(), steps.sampled()};
    for (int i = 0; i < std::min(steps.start_ns_size(), steps.end_ns_size());
         ++i) {
      counted.times.emplace_back(bounded(steps.start_ns(i)),
                                 bounded(steps.end_ns(i)));
    }
  }
  if (chunk.end().reason() == v1::End::STOPPED) profile_.stopped_early = true;
}

void ChunkLoader::add_samples(Producer& producer, const v1::Chunk& chunk) {
  const v1::Samples& samples = chunk.samples();

  // Running totals over the ticks in range, so that a run of any length costs
  // one subtraction.
  struct Total {
    std::uint64_t samples = 0;
    std::uint64_t time = 0;
  };
  std::vector<Total> totals(1);
  std::vector<Nanos>& ticks = profile_.captures[producer.capture].ticks;
  // Of the ticks in range, those that follow a time that was not sampled.
  std::vector<std::uint64_t> breaks;
  std::vector<Span> tick_spans;
  Nanos time = chunk.begin_ns() - *producer.start;
  for (int tick = 0; tick < samples.weight_ns_size(); ++tick) {
    time += static_cast<Nanos>(samples.unsampled_ns(tick) +
                               samples.weight_ns(tick));
    Total total = totals.back();
    if (time >= options_.range.from && time < options_.range.to) {
      if (options_.timeline) {
        if (samples.unsampled_ns(tick) > 0) breaks.push_back(total.samples);
        const Nanos end = bounded(time);
        if (ticks.empty() || end >= ticks.back()) ticks.push_back(end);
        tick_spans.push_back({bounded(time - samples.weight_ns(tick)), end});
      }
      total = {total.samples + 1, total.time + samples.weight_ns(tick)};
    }
    totals.push_back(total);
  }

  struct Run {
    int change;
    std::size_t first_tick;
  };
  const auto end_run = [&](Run run, std::size_t end_tick) {
    const std::uint64_t count =
        totals[end_tick].samples - totals[run.first_tick].samples;
    if (count == 0 || samples.activity(run.change) == v1::ACTIVITY_GONE) return;
    const State state{to_activity(samples.activity(run.change)),
                      samples.holds_gil(run.change),
                      producer.strings[samples.syscall(run.change)]};
    const Cell key{thread_index(producer, samples.thread(run.change)),
                   producer.stacks[samples.stack(run.change)],
                   state_index(state)};
    const auto [entry, added] = cells_.try_emplace(
        {key.thread, key.stack, key.state}, profile_.cells.size());
    if (added) profile_.cells.push_back(key);
    profile_.cells[entry->second].samples += count;
    profile_.cells[entry->second].time_ns +=
        totals[end_tick].time - totals[run.first_tick].time;
    if (!options_.timeline) return;
    const std::uint64_t last = totals[end_tick].samples;
    for (std::uint64_t first = last - count; first < last;) {
      const auto next = std::ranges::upper_bound(breaks, first);
      const std::uint64_t end =
          next == breaks.end() ? last : std::min(*next, last);
      add_span(key.thread, {tick_spans[first].start, tick_spans[end - 1].end,
                            static_cast<std::uint32_t>(entry->second)});
      first = end;
    }
  };

  std::map<std::uint32_t, Run> runs;
  std::size_t tick = 0;
  for (int change = 0; change < samples.thread_size(); ++change) {
    tick += samples.tick_delta(change);
    const auto [entry, added] =
        runs.try_emplace(samples.thread(change), Run{change, tick});
    if (!added) end_run(std::exchange(entry->second, {change, tick}), tick);
  }
  for (const auto& [thread, run] : runs) end_run(run, totals.size() - 1);
}

void ChunkLoader::add_span(std::uint32_t thread, Span span) {
  profile_.timeline.spans.resize(profile_.threads.size());
  std::vector<Span>& spans = profile_.timeline.spans[thread];
  // In a damaged file, or one that is named twice, time may go backwards.
  span.start = std::max(span.start, spans.empty() ? 0 : spans.back().end);
  if (span.start >= span.end) return;
  if (!spans.empty() && spans.back().cell == span.cell &&
      spans.back().end == span.start) {
    spans.back().end = span.end;
  } else {
    spans.push_back(span);
  }
}

void ChunkLoader::add_events(Producer& producer, const v1::Chunk& chunk) {
  for (const v1::Events& events : chunk.events()) {
    events_.add(events, process_index(producer, events.process()),
                {producer.strings, producer.stacks, *producer.start});
  }
  for (const v1::Snapshot& snapshot : chunk.snapshots()) {
    events_.memory().add(snapshot, process_index(producer, snapshot.process()),
                         producer.stacks);
  }
  for (const v1::Device& device : chunk.devices()) {
    events_.add(device, process_index(producer, device.process()));
  }
  for (const v1::DeviceReading& reading : chunk.readings()) {
    std::vector<std::size_t> processes;
    for (const std::uint32_t id : reading.processes()) {
      processes.push_back(process_index(producer, id));
    }
    events_.add(reading, processes, *producer.start);
  }
}

void ChunkLoader::add_timing(Producer& producer, const v1::Chunk& chunk) {
  Capture& capture = profile_.captures[producer.capture];
  const Nanos end = bounded(chunk.end_ns() - *producer.start);
  capture.duration = std::max(capture.duration, end);
  capture.tick_count += chunk.samples().weight_ns_size();
  profile_.duration = std::max(profile_.duration, end);

  Timing& timing = profile_.timing;
  timing.ticks += chunk.samples().weight_ns_size();
  // More than `unsampled_ns`: a capture can end between two ticks, and damage
  // can have taken the chunks before this one.
  const Nanos begin = std::min(bounded(chunk.begin_ns() - *producer.start),
                               std::exchange(producer.end, end));
  std::uint64_t unsampled = std::max<Nanos>(0, end - begin);
  for (const std::uint64_t weight : chunk.samples().weight_ns()) {
    unsampled -= std::min(unsampled, weight);
  }
  timing.unsampled_ns += unsampled;
  timing.late += chunk.losses().late_ticks();
  timing.throttled += chunk.losses().throttled_ticks();
  timing.pauses += chunk.losses().pauses();
  timing.paused_ns += chunk.losses().paused_ns();
  timing.longest_pause_ns =
      std::max(timing.longest_pause_ns, chunk.losses().longest_pause_ns());
}

double Profile::reached_rate_hz() const {
  double ticks = 0;
  double seconds = 0;
  for (const Capture& capture : captures) {
    if (capture.asked_rate_hz <= 0) continue;
    ticks += static_cast<double>(capture.tick_count);
    seconds += to_seconds(capture.duration);
  }
  return seconds > 0 ? ticks / seconds : 0;
}

ProfileLoader::ProfileLoader(const LoadOptions& options)
    : chunks_(std::make_unique<ChunkLoader>(options)) {}

ProfileLoader::~ProfileLoader() = default;

void ProfileLoader::read(std::istream& input, const std::string& name) {
  chunks_->read(input, name);
}

Profile& ProfileLoader::profile() { return chunks_->profile(); }

Profile ProfileLoader::finish() && { return std::move(*chunks_).finish(); }

Process to_process(const v1::Process& record) {
  return {
      .host = {},
      .pid = record.pid(),
      .namespace_pid = record.namespace_pid(),
      .parent_pid = record.parent_pid(),
      .uid = record.uid(),
      .command = {record.command().begin(), record.command().end()},
      .python_version = record.python_version(),
      .rank = record.has_rank() ? std::optional(record.rank()) : std::nullopt,
      .job = record.job(),
      .role = record.role(),
      .cuda = record.cuda(),
      .agent = record.agent(),
      .pytorch = record.pytorch(),
      .executable = record.executable(),
      .directory = record.directory(),
      .variables = {record.variables().begin(), record.variables().end()}};
}

Profile load_profile(const std::vector<std::string>& paths,
                     const LoadOptions& options) {
  ChunkLoader loader(options);
  for (const std::string& path : paths) {
    std::ifstream input(path, std::ios::binary);
    std::error_code ignored;
    const int error = !input                                         ? errno
                      : std::filesystem::is_directory(path, ignored) ? EISDIR
                                                                     : 0;
    if (error != 0) {
      throw Error(ErrorCode::kFailed,
                  fmt::format("cannot read {}: {}", path, errno_text(error)),
                  "name a readable .gpuprof file");
    }
    loader.read(input, path);
  }
  return std::move(loader).finish();
}

Profile load_profile(std::istream& input, const std::string& name) {
  ChunkLoader loader(LoadOptions{});
  loader.read(input, name);
  return std::move(loader).finish();
}

}  // namespace gpuprof::profile
