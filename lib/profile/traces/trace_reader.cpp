#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/profile/traces/json/elements.h"
#include "lib/profile/traces/limits.h"
#include "lib/profile/traces/names.h"
#include "lib/profile/traces/own_export.h"
#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {
namespace {

constexpr std::size_t kCategoriesNamed = 5;

// Remembers an id for each text, and copies only texts that are new.
class Ids {
 public:
  template <typename Make>
  std::uint32_t of(std::string_view text, Make make) {
    const auto found = ids_.find(text);
    if (found != ids_.end()) return found->second;
    return ids_.emplace(text, make()).first->second;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::unordered_map<std::string, std::uint32_t, Hash, std::equal_to<>> ids_;
};

class Reader {
 public:
  Reader(Input& input, profile::StackTree& stacks)
      : stream_(input), input_(input), stacks_(stacks) {}

  Trace read() &&;

 private:
  using Kind = profile::EventType::Kind;
  using GpuKey =
      std::tuple<profile::FrameId, Kind, std::uint32_t, std::uint32_t,
                 std::uint32_t, Dimensions, Dimensions>;

  // These two return whether they reached the closing bracket.
  bool read_object();
  bool read_events(int depth);
  void read_property(std::string_view key, std::string_view value);
  void add(const EventFields& event, std::string_view json);
  void add_collective(std::string_view json, HostEvent& event);
  void add_metadata(const EventFields& event);
  void add_host_event(const EventFields& event, Category category, Nanos start,
                      Nanos end);
  std::uint32_t gpu_type(const EventFields& event, Kind kind);
  HostThread& thread_of(const EventFields& event);
  void note_ending(bool is_whole);
  void note_losses();

  JsonStream stream_;
  Input& input_;
  EventParser parser_;
  profile::StackTree& stacks_;
  Trace trace_;
  std::array<Ids, static_cast<std::size_t>(Category::kCall) + 1> host_frames_;
  Ids gpu_frames_;
  Ids call_sites_;
  std::map<GpuKey, std::uint32_t> gpu_types_;
  std::map<std::pair<std::string, std::string>, std::size_t> threads_;
  std::map<std::pair<std::string, std::string>, std::string> thread_names_;
  HostThread* last_thread_ = nullptr;
  bool is_trace_ = false;
  bool is_own_export_ = false;

  std::uint64_t unknown_ = 0;
  std::set<std::string> unknown_categories_;
};

Trace Reader::read() && {
  const bool is_whole = stream_.skip_if('[')
                            ? read_events(1)
                            : stream_.skip_if('{') && read_object();
  if (!is_trace_) {
    const bool is_cut = !is_whole && !stream_.peek();
    throw Error(
        ErrorCode::kFailed,
        fmt::format(is_cut
                        ? fmt::runtime("{} is not a gpuprof capture or a "
                                       "PyTorch trace, or is cut short "
                                       "before its first event")
                        : fmt::runtime("{} is not a gpuprof capture or a "
                                       "PyTorch trace: it has no traceEvents"),
                    input_.path()),
        "name a whole file from torch.profiler's export_chrome_trace()");
  }
  note_ending(is_whole);
  note_losses();
  for (HostThread& thread : trace_.threads) {
    const std::string& name = thread_names_[{thread.pid, thread.tid}];
    thread.name = name.empty()     ? "thread " + thread.tid
                  : is_own_export_ ? name
                                   : std::string(plain_thread_name(name));
  }
  if (is_own_export_) restore_own_export(trace_);
  return std::move(trace_);
}

bool Reader::read_object() {
  while (!stream_.skip_if('}')) {
    if (stream_.skip_if(',')) continue;
    if (stream_.peek() != '"') return false;
    const std::string key(stream_.value(1).value_or(""));
    if (!stream_.skip_if(':')) return false;
    if (key == "\"traceEvents\"" && stream_.skip_if('[')) {
      is_trace_ = true;
      if (!read_events(2)) return false;
    } else if (const auto value = stream_.value(1)) {
      read_property(key, *value);
    }
  }
  return true;
}

void Reader::read_property(std::string_view key, std::string_view value) {
  if (key == "\"baseTimeNanoseconds\"") {
    trace_.base_time = parse_integer<Nanos>(value).value_or(0);
  } else if (key == "\"distributedInfo\"") {
    trace_.distributed = parser_.distributed_info(value);
  } else if (key == "\"deviceProperties\"" || key == "\"computeProperties\"") {
    trace_.device_names = parser_.device_names(value);
  } else if (key == "\"host_name\"") {
    trace_.host = parser_.text(value);
  } else if (key == "\"traceName\"") {
    is_own_export_ = value.starts_with("\"gpuprof ");
  }
}

bool Reader::read_events(int depth) {
  // A long array of something else is not read to its end.
  constexpr std::uint64_t kStrangersBorne = 1000;
  // A read of a pipe may never return, and would hold up an error.
  Elements elements(stream_, depth, input_.file_size() > 0);
  while (const auto text = elements.next()) {
    const auto event = parser_.event(*text);
    if (event && !event->phase.empty()) {
      is_trace_ = true;
      add(*event, *text);
    } else if (*text != "{}") {  // Some writers put {} after a last comma.
      if (++trace_.damaged_events > kStrangersBorne && !is_trace_) return true;
    }
  }
  return elements.is_closed();
}

void Reader::add(const EventFields& event, std::string_view json) {
  if (event.phase == "M") return add_metadata(event);
  if (event.phase == "B") {
    ++unknown_;
    unknown_categories_.insert("phase B");
  }
  if (event.phase != "X") return;

  const auto category = host_category(event);
  const auto kind = category ? std::nullopt : gpu_kind(event);
  if (!category && !kind) {
    if (is_redundant(event.category)) return;
    ++unknown_;
    if (unknown_categories_.size() < kCategoriesNamed) {
      unknown_categories_.insert(fmt::format("'{:.40}'", event.category));
    }
    return;
  }
  if (!event.start || !event.duration || *event.duration < 0) {
    ++trace_.damaged_events;
    return;
  }
  if (++trace_.kept_events > kMaxEvents) {
    throw Error(ErrorCode::kUnsupported,
                fmt::format("{} is too large: the limit is {} million events",
                            input_.path(), kMaxEvents / 1'000'000),
                kRecordLess);
  }
  const Nanos end = *event.start + *event.duration;
  if (category) {
    add_host_event(event, *category, *event.start, end);
    if (category != Category::kCall && may_be_collective(event.name)) {
      add_collective(json, last_thread_->events.back());
    }
  } else if (kind) {
    trace_.gpu_events.push_back({*event.start, end, event.correlation,
                                 event.bytes, gpu_type(event, *kind)});
  }
}

// It parses the event again, so that the others need no time for these fields.
void Reader::add_collective(std::string_view json, HostEvent& event) {
  auto collective =
      collective_of(stacks_.frame(event.frame).name, parser_.collective(json));
  if (!collective) return;
  trace_.collectives.push_back(std::move(*collective));
  event.correlation = trace_.collectives.size();
}

void Reader::add_metadata(const EventFields& event) {
  const std::string pid(event.pid);
  if (event.name == "process_name") {
    trace_.processes[pid].name = event.given_name;
  } else if (event.name == "thread_name") {
    thread_names_[{pid, std::string(event.tid)}] = event.given_name;
  }
}

HostThread& Reader::thread_of(const EventFields& event) {
  if (last_thread_ == nullptr || last_thread_->tid != event.tid ||
      last_thread_->pid != event.pid) {
    const auto [entry, added] = threads_.try_emplace(
        {std::string(event.pid), std::string(event.tid)}, threads_.size());
    if (added) {
      trace_.threads.push_back({entry->first.first, entry->first.second});
    }
    last_thread_ = &trace_.threads[entry->second];
  }
  return *last_thread_;
}

void Reader::add_host_event(const EventFields& event, Category category,
                            Nanos start, Nanos end) {
  HostEvent& added = thread_of(event).events.emplace_back(HostEvent{
      .start = start,
      .end = end,
      .correlation = category == Category::kCall ? event.correlation : 0,
      .category = category});
  added.frame =
      host_frames_[static_cast<std::size_t>(category)].of(event.name, [&] {
        return stacks_.intern(is_own_category(event.category)
                                  ? own_frame(event.category, event.name)
                                  : frame_of(category, event.name));
      });
  // Sampled frames often have the same times, and then nest in the file's
  // order.
  if (event.is_sampled && category != Category::kCall) {
    added.category = Category::kPython;
  }

  const bool is_own = !event.own_call_from.empty();
  const std::string_view site = is_own ? event.own_call_from : event.call_from;
  if (site.empty()) return;
  added.call_site = call_sites_.of(site, [&] {
    trace_.call_sites.push_back(is_own ? own_call_site(site)
                                       : call_site_of(site));
    return trace_.call_sites.size() - 1;
  });
}

std::uint32_t Reader::gpu_type(const EventFields& event, Kind kind) {
  const profile::FrameId frame = gpu_frames_.of(event.name, [&] {
    return stacks_.intern(
        {.kind = profile::Frame::Kind::kGpu, .name = std::string(event.name)});
  });
  const std::uint32_t device = event.device.value_or(
      parse_integer<std::uint32_t>(event.pid).value_or(0));
  const std::uint32_t stream = stream_of(event);
  const auto [entry, added] = gpu_types_.try_emplace(
      {frame, kind, device, stream, event.graph, event.grid, event.block},
      gpu_types_.size());
  if (added) {
    const auto listed = [](const Dimensions& sizes) {
      return std::vector(sizes.begin(), std::ranges::find(sizes, 0U));
    };
    trace_.gpu_types.push_back({profile::Source::kGpu, kind, frame, device,
                                stream, event.graph, listed(event.grid),
                                listed(event.block)});
  }
  return entry->second;
}

void Reader::note_ending(bool is_whole) {
  // This also reads gzip's checksum.
  const bool has_more = stream_.peek().has_value();
  trace_.is_cut = !is_whole || input_.end() == Input::End::kDamaged;
  const auto note = [&](std::string_view what, std::string fix = {}) {
    trace_.notices.push_back(
        {fmt::format("{} {}", input_.path(), what), std::move(fix)});
  };
  if (input_.end() == Input::End::kDamaged) {
    note(
        "is damaged: it does not unpack as it was packed, so events may be "
        "missing or wrong",
        "copy the file again");
  } else if (has_more && is_whole) {
    note("goes on after the end of its trace; the rest was left out",
         "keep each trace in a file of its own");
  } else if (has_more) {
    note("is damaged: it stops being JSON, and the rest was left out");
  } else if (!is_whole) {
    // Kineto writes events by kind, not by time.
    note(
        "was cut short; it is read up to its last whole event, so events "
        "from any time or thread may be missing");
  } else if (input_.end() == Input::End::kCut) {
    note("was cut short after its last event, so its checksum is missing");
  }
}

void Reader::note_losses() {
  if (unknown_ > 0) {
    trace_.notices.push_back({fmt::format(
        "{} has events of a kind that gpuprof does not read ({}); {} left out",
        input_.path(), fmt::join(unknown_categories_, ", "), unknown_)});
  }
  if (trace_.kept_events == 0) {
    trace_.notices.push_back({fmt::format(
        "{} has no events of Python, PyTorch or a GPU", input_.path())});
  }
}

}  // namespace

Trace read_trace(Input& input, profile::StackTree& stacks) {
  return Reader(input, stacks).read();
}

}  // namespace gpuprof::profile::traces
