#include <fmt/format.h>

#include <array>
#include <numeric>

#include "lib/analysis/query/rows.h"
#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"
#include "lib/report/words/words.h"

namespace gpuprof::report::viewer {
namespace {

using profile::Cell;
using profile::EventCell;
using profile::EventType;
using profile::Frame;
using profile::StackId;

std::string_view kind_of(const Frame& frame) {
  constexpr std::array kKinds = {"library", "native", "operator", "marker",
                                 "gpu",     "api",    "nvtx",     "module"};
  return frame.traits.is_own ? "own"
                             : kKinds[static_cast<std::size_t>(frame.kind)];
}

std::string text_of(const Frame& frame) {
  return frame.kind == Frame::Kind::kNative ? analysis::label(frame)
                                            : describe(frame);
}

void write_frames(const profile::StackTree& stacks, Output& output) {
  struct Entry {
    const Frame& frame;
    std::uint32_t function;  // The first frame of the same function.
  };
  std::map<Frame, std::uint32_t> functions;
  std::vector<Entry> entries;
  for (profile::FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    entries.push_back(
        {frame, functions.try_emplace(analysis::without_line(frame), id)
                    .first->second});
  }
  Table(output, "frames", entries)
      .column("kind", [](const Entry& e) { return kind_of(e.frame); })
      .column("name", [](const Entry& e) { return e.frame.name; })
      .column("file", [](const Entry& e) { return e.frame.file; })
      .column("line", [](const Entry& e) { return e.frame.line; })
      .column("text", [](const Entry& e) { return text_of(e.frame); })
      .column("relevance",
              [](const Entry& e) { return e.frame.traits.relevance(); })
      .column("evaluatesNode",
              [](const Entry& e) {
                return e.frame.traits.landmark ==
                       frameworks::Landmark::kAutogradNode;
              })
      .column("runsLoop",
              [](const Entry& e) { return e.frame.traits.runs_loop(); })
      .column("function", &Entry::function)
      .column("functionText", [](const Entry& e) {
        return text_of(analysis::without_line(e.frame));
      });
}

void write_stacks(const profile::StackTree& stacks, Output& output) {
  std::vector<StackId> ids(stacks.size());
  std::iota(ids.begin(), ids.end(), 0);
  Table(output, "stacks", ids)
      .rising_column("caller",
                     [&](StackId id) { return id ? stacks.caller(id) : 0; })
      .column("frame", [&](StackId id) { return id ? stacks.top_id(id) : 0; });
}

// The cells of other threads keep their rows, since the timeline refers to
// rows.
template <typename AnyCell>
auto if_selected(const Scope& scope, std::uint64_t AnyCell::*field) {
  return [&scope, field](const AnyCell& cell) {
    return scope.has_thread(cell.thread) ? cell.*field : 0;
  };
}

void write_samples(const Scope& scope, Output& output) {
  using profile::State;
  Table(output, "states", scope.profile().states)
      .column("activity",
              [](const State& s) { return analysis::name_of(s.activity); })
      .column("holdsGil", &State::holds_gil)
      .column("text", [](const State& s) { return describe(s); });

  Table(output, "cells", scope.profile().cells)
      .column("thread", &Cell::thread)
      .column("stack", [&](const Cell& c) { return scope.stack(c.stack); })
      .column("state", &Cell::state)
      .column("samples", if_selected(scope, &Cell::samples))
      .column("time", if_selected(scope, &Cell::time_ns));
}

std::string_view work_of(const Scope& scope, const EventType& type) {
  constexpr std::array kKinds = {"kernel", "copy", "memset", "launch",
                                 "sync",   "call", "range"};
  const Frame& frame = scope.profile().stacks.frame(type.frame);
  return type.kind == EventType::Kind::kKernel &&
                 frame.traits.work == profile::Work::kCommunication
             ? "communication"
             : kKinds[static_cast<std::size_t>(type.kind)];
}

void write_event_cells(const Scope& scope, Output& output) {
  const auto shape = [](auto field) {
    return [field](const EventType& type) {
      return fmt::format("{}", fmt::join(type.*field, " × "));
    };
  };
  Table(output, "types", scope.profile().event_types)
      .column("source", &EventType::source)
      .column("kind", [&](const EventType& t) { return work_of(scope, t); })
      .column("graph", &EventType::graph)
      .column("grid", shape(&EventType::grid))
      .column("block", shape(&EventType::block));

  Table(output, "eventCells", scope.profile().events)
      .column("thread", &EventCell::thread)
      .column("stack", [&](const EventCell& c) { return scope.stack(c.stack); })
      .column("type", &EventCell::type)
      .column("count", if_selected(scope, &EventCell::count))
      .column("time", if_selected(scope, &EventCell::time_ns))
      .column("bytes", &EventCell::bytes);
}

}  // namespace

void write_stack_tables(const Scope& scope, Output& output) {
  write_frames(scope.view().stacks(), output);
  write_stacks(scope.view().stacks(), output);
  write_samples(scope, output);
  write_event_cells(scope, output);
}

}  // namespace gpuprof::report::viewer
