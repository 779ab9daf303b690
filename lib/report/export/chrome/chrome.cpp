// Chrome's trace format, as Kineto writes it.
#include <fmt/compile.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "lib/report/export/chrome/names.h"
#include "lib/report/export/chrome/operator_arguments.h"
#include "lib/report/export/chrome/slices.h"
#include "lib/report/export/chrome/tracks.h"
#include "lib/report/export/json_text.h"
#include "lib/report/export/selection.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

using profile::Event;
using profile::EventType;
using profile::Source;
using Part = StackSlicer::Part;
using Slice = StackSlicer::Slice;
using Events = std::vector<const Event*>;

// What is written of one process.
struct Contents {
  std::map<std::uint32_t, Events> threads;
  std::map<std::uint32_t, Events> operators;  // By thread.
  std::map<std::uint32_t, std::map<std::uint32_t, Events>> streams;  // By GPU.
  // Correlations, sorted. A flow needs both of its ends.
  std::vector<std::uint32_t> of_calls;
  std::vector<std::uint32_t> of_work;
};

// Kineto's base depends only on the date, which lines up separate files.
Nanos base_time_of(const profile::Profile& profile) {
  constexpr Nanos kQuarter = 7'889'238 * kSecond;
  return profile.start_realtime / kQuarter * kQuarter;
}

void sort_by_start(Events& events) {
  std::ranges::stable_sort(events, {}, [](const Event* event) {
    return std::pair(event->start, -event->duration);
  });
}

class ChromeWriter {
 public:
  ChromeWriter(const analysis::View& view, const ExportOptions& options,
               Output& output)
      : view_(view),
        profile_(view.profile()),
        output_(output),
        slicer_(view, options),
        base_(base_time_of(profile_)),
        list_(output, profile_.start_realtime - base_) {}

  void write();

 private:
  void gather();
  void write_header();
  void write_process(std::size_t index);
  void write_thread(std::uint32_t index, std::int64_t pid, Events& events);
  void write_traced(std::uint32_t thread, Track& track, const Events& events);
  void write_measured(Track& track, const Events& events,
                      const Events& operators);
  void write_gpus(std::size_t process);
  void write_memory(std::size_t process, std::int64_t pid);
  void write_event(Track& track, const Event& event);
  const CellText& text_of(std::uint32_t index);

  const analysis::View& view_;
  const profile::Profile& profile_;
  Output& output_;
  StackSlicer slicer_;
  Nanos base_;
  EventList list_;
  TrackNumbers numbers_;
  std::set<std::uint32_t> devices_written_;
  std::map<std::size_t, Contents> processes_;
  std::unordered_map<std::uint32_t, CellText> texts_;
  std::unordered_map<std::uint32_t, CellText> operator_texts_;

  // Of the process being written.
  Contents* contents_ = nullptr;
  Nanos origin_ = 0;
  std::uint64_t first_correlation_ = 0;
};

void ChromeWriter::write() {
  gather();
  write_header();
  for (auto& [index, contents] : processes_) {
    contents_ = &contents;
    write_process(index);
    // Every process counts from one, and a flow's id is for the whole file.
    if (!contents.of_calls.empty() || !contents.of_work.empty()) {
      first_correlation_ += std::uint64_t{1} << 32;
    }
  }
  output_.write("\n]}\n");
}

void ChromeWriter::gather() {
  for (std::uint32_t thread = 0; thread < profile_.threads.size(); ++thread) {
    if (!slicer_.has_slices(thread)) continue;
    processes_[profile_.threads[thread].process].threads[thread];
  }
  const std::vector<bool> selected = selected_events(view_);
  for (const Event& event : profile_.timeline.events) {
    if (!selected[event.cell]) continue;
    const profile::EventCell& cell = profile_.events[event.cell];
    const EventType& type = profile_.event_types[cell.type];
    Contents& contents = processes_[profile_.threads[cell.thread].process];
    (type.source == Source::kGpu ? contents.streams[type.device][type.stream]
                                 : contents.threads[cell.thread])
        .push_back(&event);
    if (type.source == Source::kRange || event.correlation == 0) continue;
    (type.source == Source::kGpu ? contents.of_work : contents.of_calls)
        .push_back(event.correlation);
  }
  for (const Event& event : profile_.timeline.operators) {
    const std::uint32_t thread = profile_.operators[event.cell].thread;
    if (!view_.is_selected(profile_.threads[thread])) continue;
    Contents& contents = processes_[profile_.threads[thread].process];
    contents.threads[thread];
    contents.operators[thread].push_back(&event);
  }
  if (view_.options().threads.empty()) {
    for (const auto* pool : view_.pools()) processes_[pool->process];
  }
  numbers_.reserve(0);
  for (auto& [index, contents] : processes_) {
    std::ranges::sort(contents.of_calls);
    std::ranges::sort(contents.of_work);
    for (const auto& [device, streams] : contents.streams) {
      numbers_.reserve(device);
      for (const auto& [stream, events] : streams) numbers_.reserve(stream);
    }
  }
}

void ChromeWriter::write_header() {
  std::set<int> ranks;
  for (const auto& [index, contents] : processes_) {
    if (const auto rank = profile_.processes[index].rank) ranks.insert(*rank);
  }
  if (ranks.empty()) {
    ranks.insert(view_.options().ranks.begin(), view_.options().ranks.end());
  }
  std::map<std::uint32_t, std::string> devices;
  for (const profile::Gpu* gpu : view_.gpus()) {
    if (!gpu->ordinal) continue;
    devices[*gpu->ordinal] = fmt::format(R"({{"id": {}, "name": {}}})",
                                         *gpu->ordinal, json_string(gpu->name));
  }
  output_.write("{\n\"schemaVersion\": 1,\n");
  if (ranks.size() == 1) {
    // HolisticTraceAnalysis finds the rank only if a space comes before it.
    output_.print("\"distributedInfo\": {{\"rank\": {}}},\n", *ranks.begin());
  }
  output_.write("\"deviceProperties\": [");
  std::string_view separator;
  for (const auto& [ordinal, json] : devices) {
    output_.print("{}{}", std::exchange(separator, ", "), json);
  }
  output_.print(
      "],\n\"traceName\": \"gpuprof {}\",\n\"displayTimeUnit\": \"ms\",\n"
      "\"baseTimeNanoseconds\": {},\n\"traceEvents\": [",
      GPUPROF_VERSION, base_);
}

void ChromeWriter::write_process(std::size_t index) {
  const profile::Process& process = profile_.processes[index];
  // A damaged file's clock may say anything, and no sum below may overflow.
  constexpr Nanos kFarthest = Nanos{1} << 61;
  const auto start = static_cast<std::uint64_t>(
      profile_.captures[process.capture].start_realtime);
  origin_ =
      std::clamp(static_cast<Nanos>(start - base_), -kFarthest, kFarthest);

  const std::int64_t pid = numbers_.claim(process.pid);
  std::string name = title_of(process);
  if (!process.command.empty()) {
    name += fmt::format(": {}", fmt::join(process.command, " "));
  }
  list_.describe_process(pid, name, "CPU");
  for (auto& [thread, events] : contents_->threads) {
    write_thread(thread, pid, events);
  }
  write_memory(index, pid);
  write_gpus(index);
  texts_.clear();
}

void ChromeWriter::write_thread(std::uint32_t index, std::int64_t pid,
                                Events& events) {
  const profile::Thread& thread = profile_.threads[index];
  const profile::Process& process = view_.process_of(thread);
  // After an exec or in a damaged file, two threads may have the process's id.
  const bool is_main =
      thread.tid == process.pid &&
      std::ranges::none_of(contents_->threads, [&](const auto& other) {
        return other.first < index &&
               profile_.threads[other.first].tid == thread.tid;
      });
  const std::int64_t tid = is_main ? pid : numbers_.claim(thread.tid);
  Track measured({pid, tid, title_of(thread)}, numbers_, list_);
  sort_by_start(events);
  if (profile_.captures[process.capture].is_trace) {
    return write_traced(index, measured, events);
  }
  // A sampled slice ends at a tick, and so may cut through a measured call.
  // Bending either would show what was not seen, so each has its own track.
  Events& operators = contents_->operators[index];
  sort_by_start(operators);
  Track sampled(
      {pid, events.empty() && operators.empty() ? tid : numbers_.substitute(),
       title_of(thread) + ", sampled"},
      numbers_, list_);
  slicer_.slice(index, Part::kCode, origin_, [&](const Slice& slice) {
    sampled.add_slice(slice.what, slice.start, slice.end, R"("sampled":true)");
  });
  write_measured(measured, events, operators);
}

void ChromeWriter::write_measured(Track& track, const Events& events,
                                  const Events& operators) {
  auto next = events.begin();
  for (const Event* call : operators) {
    while (next != events.end() && (*next)->start < call->start) {
      write_event(track, **next++);
    }
    const auto [entry, added] = operator_texts_.try_emplace(call->cell);
    CellText& text = entry->second;
    if (added) {
      const profile::OperatorCell& cell = profile_.operators[call->cell];
      const profile::Frame& frame = profile_.stacks.top(cell.stack);
      text = {what_is(frame, false), arguments_of_operator(frame, cell)};
    }
    track.add_slice(text.what, origin_ + call->start, origin_ + call->end(),
                    text.arguments);
  }
  while (next != events.end()) write_event(track, **next++);
}

void ChromeWriter::write_traced(std::uint32_t thread, Track& track,
                                const Events& events) {
  std::vector<Slice> slices;
  for (const Part part : {Part::kAnnotations, Part::kCode}) {
    slicer_.slice(thread, part, origin_,
                  [&](const Slice& slice) { slices.push_back(slice); });
  }
  const auto order = [](const Slice& slice) {
    return std::pair(slice.start, slice.start - slice.end);
  };
  std::ranges::stable_sort(slices, {}, order);
  auto next = events.begin();
  for (const Slice& slice : slices) {
    while (next != events.end() &&
           std::pair(origin_ + (*next)->start, -(*next)->duration) <
               order(slice)) {
      write_event(track, **next++);
    }
    track.add_slice(slice.what, slice.start, slice.end, "");
  }
  while (next != events.end()) write_event(track, **next++);
}

void ChromeWriter::write_gpus(std::size_t process) {
  for (auto& [device, streams] : contents_->streams) {
    // Streams are numbered by process, so two processes cannot share a track.
    const std::int64_t pid =
        devices_written_.insert(device).second ? device : numbers_.substitute();
    list_.describe_process(pid,
                           fmt::format("GPU {} of {}", device,
                                       title_of(profile_.processes[process])),
                           fmt::format("GPU {}", device));
    for (auto& [stream, events] : streams) {
      Track track({pid, stream, fmt::format("stream {}", stream)}, numbers_,
                  list_);
      sort_by_start(events);
      for (const Event* event : events) write_event(track, *event);
    }
  }
}

void ChromeWriter::write_memory(std::size_t process, std::int64_t pid) {
  for (const profile::MemoryPool* pool : view_.pools()) {
    if (pool->process != process) continue;
    const std::string what = what_is("memory", pool_text(*pool));
    for (const profile::MemoryLevel& level : pool->timeline) {
      list_.add(fmt::format(
          R"("ph":"C",{},"pid":{},"tid":{},"ts":{},"args":{{"allocated":{}{}}})",
          what, pid, pid, json_microseconds(origin_ + level.time),
          level.allocated,
          level.reserved ? fmt::format(R"(,"reserved":{})", *level.reserved)
                         : ""));
    }
  }
}

void ChromeWriter::write_event(Track& track, const Event& event) {
  const CellText& text = text_of(event.cell);
  const Source source =
      profile_.event_types[profile_.events[event.cell].type].source;
  const bool on_gpu = source == Source::kGpu;
  const Nanos start = origin_ + event.start;
  const Nanos end = origin_ + event.end();
  // HolisticTraceAnalysis wants a correlation on all the work of a GPU.
  if (!on_gpu && (source == Source::kRange || event.correlation == 0)) {
    return track.add_slice(text.what, start, end, text.arguments);
  }
  const std::uint64_t id = first_correlation_ + event.correlation;
  track.add_slice(
      text.what, start, end,
      fmt::format(FMT_COMPILE(R"("correlation":{}{}{})"), id,
                  text.arguments.empty() ? "" : ",", text.arguments));
  if (std::ranges::binary_search(
          on_gpu ? contents_->of_calls : contents_->of_work,
          event.correlation)) {
    track.add_flow(on_gpu ? Track::Flow::kEnd : Track::Flow::kStart, id, start);
  }
}

const CellText& ChromeWriter::text_of(std::uint32_t index) {
  const auto [entry, added] = texts_.try_emplace(index);
  if (added) entry->second = describe_events(view_, profile_.events[index]);
  return entry->second;
}

}  // namespace

void write_chrome(const analysis::View& view, const ExportOptions& options,
                  Output& output) {
  ChromeWriter(view, options, output).write();
}

}  // namespace gpuprof::report
