#include "lib/report/export/chrome/tracks.h"

#include <fmt/compile.h>

#include "lib/report/export/json_text.h"

namespace gpuprof::report {

std::int64_t TrackNumbers::claim(std::int64_t wanted) {
  return taken_.insert(wanted).second ? wanted : substitute();
}

std::int64_t TrackNumbers::substitute() {
  while (!taken_.insert(next_).second) ++next_;
  return next_;
}

void EventList::add(std::string_view members) {
  output_.write(std::exchange(separator_, ",\n{"));
  output_.write(members);
  output_.write("}");
}

void EventList::describe_process(std::int64_t pid, std::string_view name,
                                 std::string_view labels) {
  add_metadata("process_name", pid, 0, "name", json_string(name));
  add_metadata("process_labels", pid, 0, "labels", json_string(labels));
  add_metadata("process_sort_index", pid, 0, "sort_index",
               std::to_string(++described_));
}

void EventList::describe_thread(std::int64_t pid, std::int64_t tid,
                                std::string_view name) {
  add_metadata("thread_name", pid, tid, "name", json_string(name));
  add_metadata("thread_sort_index", pid, tid, "sort_index",
               std::to_string(++described_));
}

void EventList::add_metadata(std::string_view name, std::int64_t pid,
                             std::int64_t tid, std::string_view key,
                             std::string_view value) {
  add(fmt::format(
      R"("ph":"M","name":"{}","pid":{},"tid":{},"ts":{},"args":{{"{}":{}}})",
      name, pid, tid, origin_ / kMicrosecond, key, value));
}

Track::Track(Identity identity, TrackNumbers& numbers, EventList& list)
    : identity_(std::move(identity)), numbers_(numbers), list_(list) {}

void Track::add_slice(std::string_view what, Nanos start, Nanos end,
                      std::string_view arguments) {
  latest_row_ = choose_row(start, end);
  list_.add(fmt::format(
      FMT_COMPILE(R"("ph":"X",{},{},"ts":{},"dur":{},"args":{{{}}})"), what,
      rows_[latest_row_], json_microseconds(start),
      json_microseconds(end - start), arguments));
}

void Track::add_flow(Flow flow, std::uint64_t id, Nanos time) {
  list_.add(fmt::format(
      FMT_COMPILE(R"("ph":{},"cat":"ac2g","name":"ac2g","id":{},{},"ts":{})"),
      flow == Flow::kStart ? R"("s")" : R"("f","bp":"e")", id,
      rows_[latest_row_], json_microseconds(time)));
}

std::size_t Track::choose_row(Nanos start, Nanos end) {
  if (rows_.empty()) add_row(identity_.tid, identity_.name);
  while (!open_ends_.empty() && open_ends_.back() <= start) {
    open_ends_.pop_back();
  }
  if (open_ends_.empty() || end <= open_ends_.back()) {
    open_ends_.push_back(end);
    return 0;
  }
  std::size_t row = rows_.size();
  if (!free_at_.empty() && free_at_.top().first <= start) {
    row = free_at_.top().second;
    free_at_.pop();
  } else {
    add_row(numbers_.substitute(), identity_.name + ", overlapping");
  }
  free_at_.emplace(end, row);
  return row;
}

void Track::add_row(std::int64_t tid, std::string_view name) {
  list_.describe_thread(identity_.pid, tid, name);
  rows_.push_back(fmt::format(R"("pid":{},"tid":{})", identity_.pid, tid));
}

}  // namespace gpuprof::report
