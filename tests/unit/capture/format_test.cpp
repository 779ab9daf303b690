// The framing, the columns and the tables, without a recorder or a profile.
#include "lib/capture/format.h"

#include <catch2/catch.hpp>
#include <limits>

#include "lib/capture/events.h"
#include "lib/capture/reader.h"
#include "lib/capture/samples.h"
#include "lib/capture/tables.h"

namespace gpuprof::capture {
namespace {

// Each has a string of its own, and only the first resets the tables.
std::vector<std::string> encoded_chunks(int count) {
  ChunkBuilder builder({}, 0);
  std::vector<std::string> chunks;
  for (int i = 0; i < count; ++i) {
    builder.string(std::to_string(i));
    chunks.push_back(builder.finish((i + 1) * kSecond));
  }
  return chunks;
}

std::vector<Event> rows_of(const v1::Events& events) {
  std::vector<Event> rows;
  for (const Event& event : EventReader(events)) rows.push_back(event);
  return rows;
}

// One frame for each letter. An underscore is a native frame.
StackId build_stack(ChunkBuilder& builder, std::string_view names) {
  StackId stack = kEmptyStack;
  for (const char name : names) {
    v1::Frame frame;
    frame.set_kind(name == '_' ? v1::Frame::NATIVE : v1::Frame::PYTHON);
    frame.set_name(builder.string({&name, 1}));
    stack = builder.stack(stack, builder.frame(frame));
  }
  return stack;
}

std::string names_in(const v1::Chunk& chunk, StackId stack) {
  Tables tables;
  REQUIRE(tables.extend(chunk));
  std::string names;
  for (; stack != kEmptyStack; stack = tables.stack(stack).caller) {
    names.insert(0,
                 tables.string(tables.frame(tables.stack(stack).frame).name()));
  }
  return names;
}

}  // namespace

TEST_CASE("the splitter finds the same chunks however the bytes arrive") {
  const std::vector<std::string> chunks = encoded_chunks(3);
  const std::string bytes =
      file_header() + chunks[0] + chunks[1] + file_header() + chunks[2];
  for (std::size_t piece = 1; piece <= bytes.size(); ++piece) {
    ChunkSplitter splitter;
    std::vector<std::string> found;
    for (std::size_t at = 0; at < bytes.size(); at += piece) {
      splitter.append(std::string_view(bytes).substr(at, piece));
      while (const auto chunk = splitter.next()) found.emplace_back(*chunk);
    }
    REQUIRE(found == chunks);
  }
}

TEST_CASE("the splitter refuses what is no capture of this version") {
  const std::string chunk = encoded_chunks(1)[0];
  std::string later_version = file_header();
  later_version[kMagic.size()] = 2;
  for (const std::string& bytes :
       {chunk, later_version + chunk, file_header() + "not a chunk at all",
        file_header() + "CHNK\xFF\xFF\xFF\xFF" + chunk}) {
    ChunkSplitter splitter;
    splitter.append(bytes);
    CHECK_THROWS_WITH(splitter.next(), Catch::Contains("no capture"));
  }
}

TEST_CASE("a live reader waits for a whole chunk, and stops at a lost one") {
  const std::vector<std::string> chunks = encoded_chunks(4);
  LiveReader reader;
  v1::Chunk chunk;
  reader.append(file_header() + chunks[0].substr(0, 20));
  CHECK_FALSE(reader.next(chunk));
  reader.append(chunks[0].substr(20) + chunks[1] + chunks[3]);
  std::vector<std::string> strings;
  while (reader.next(chunk)) strings.push_back(chunk.strings(0));
  CHECK(strings == std::vector<std::string>{"0", "1"});
}

TEST_CASE("an empty chunk can take the place of any chunk") {
  const std::vector<std::string> chunks = encoded_chunks(2);
  ChunkChecker checker;
  for (const std::string& encoded : chunks) {
    v1::Chunk empty = empty_chunk_in_place_of(decode_chunk(encoded).value());
    CHECK(empty.strings().empty());
    CHECK(checker.admit(empty));
  }
  CHECK(checker.left_out() == 0);
}

TEST_CASE("events are read as they were written, even with absurd values") {
  constexpr Nanos kLatest = std::numeric_limits<Nanos>::max();
  const std::vector<Event> rows = {{0, 1, 2, 1000, 3, 40, 5},
                                   {1, 6, 7, 400, 8, 9, 10},
                                   {2, 0, 0, -kLatest, 0, ~std::uint64_t{0}, 0},
                                   {3, 0, 0, kLatest, 0, 0, 0}};
  v1::Events events;
  EventWriter writer(events);
  for (const Event& row : rows) writer.add(row);
  CHECK(events.start_delta(1) == -600);
  CHECK(events.id_delta(1) == -31);
  CHECK(rows_of(events) == rows);

  SECTION("a filter leaves the times and ids of the rest as they are") {
    events.set_dropped_gpu(4);
    filter_events(events, [](const Event& row) { return row.type % 2 == 1; });
    CHECK(rows_of(events) == std::vector{rows[1], rows[3]});
    CHECK(events.dropped_gpu() == 4);
  }
  SECTION("columns of unequal lengths are read as empty") {
    events.mutable_tid()->RemoveLast();
    CHECK(rows_of(events).empty());
  }
}

TEST_CASE("every kind of event has a category, and other numbers have none") {
  for (int number = -1; number <= v1::EventType::Kind_MAX + 1; ++number) {
    const auto kind = static_cast<v1::EventType::Kind>(number);
    CHECK((category_of(kind) != EventCategory::kUnknown) ==
          (number != 0 && v1::EventType::Kind_IsValid(number)));
  }
}

TEST_CASE("samples are read as they were written, chunk by chunk") {
  const Sample running{1, 0, v1::ACTIVITY_RUNNING, true, 0};
  const Sample blocked{2, 0, v1::ACTIVITY_BLOCKED, false, 0};
  ChunkBuilder builder({}, 100);
  for (const Nanos begin : {100, 200}) {
    builder.samples().add_change(running);
    builder.samples().add_tick(10, 0);
    builder.samples().add_tick(20, 5);
    builder.samples().add_change(blocked);
    const v1::Chunk chunk = builder.finish_unencoded(begin + 100);

    CHECK(ticks_of(chunk) == std::vector<Tick>{{begin, begin + 10, false},
                                               {begin + 15, begin + 35, true}});
    std::vector<SampleChange> changes;
    for (const SampleChange& change : SampleReader(chunk.samples())) {
      changes.push_back(change);
    }
    CHECK(changes == std::vector<SampleChange>{{0, running}, {2, blocked}});
  }
}

TEST_CASE("tables refuse ids out of range, and more than their limit") {
  ChunkBuilder builder({}, 0);
  build_stack(builder, "ab");
  v1::Chunk chunk = builder.chunk();
  REQUIRE(Tables().extend(chunk));
  CHECK_FALSE(Tables().extend(chunk, 64));

  SECTION("a string") { chunk.mutable_frames(0)->set_library(3); }
  SECTION("a frame") { chunk.set_stack_frames(0, 3); }
  SECTION("a stack that calls itself") { chunk.set_stack_parents(1, 2); }
  SECTION("a missing caller") { chunk.mutable_stack_parents()->RemoveLast(); }
  CHECK_FALSE(Tables().extend(chunk));
}

TEST_CASE("a translator copies only the stacks that it is asked for") {
  ChunkBuilder source({}, 0);
  build_stack(source, "xy");
  const StackId stack = build_stack(source, "a_b");
  Tables tables;
  REQUIRE(tables.extend(source.chunk()));
  ChunkBuilder builder({}, 0);
  StackTranslator translator;

  SECTION("again after a reset") {
    for (const std::string_view earlier : {"", "pq"}) {
      build_stack(builder, earlier);
      const StackId copy = translator.translate(tables, stack, builder);
      CHECK(names_in(builder.chunk(), copy) == "a_b");
      CHECK(builder.chunk().strings_size() == 3 + std::ssize(earlier));
      builder.finish(0);
      builder.reset();
      translator.forget();
    }
  }
  SECTION("those of a chunk's samples and events, with their strings") {
    const StringId name = 2;
    source.samples().add_change({.stack = stack, .syscall = name});
    v1::Events& events = *source.chunk().add_events();
    events.add_types()->set_name(name);
    EventWriter(events).add({.stack = tables.stack(stack).caller});

    translator.copy_columns(tables, source.chunk(), builder);
    const v1::Chunk copy = builder.finish_unencoded(0);
    CHECK(names_in(copy, copy.samples().stack(0)) == "a_b");
    CHECK(names_in(copy, copy.events(0).stack(0)) == "a_");
    CHECK(copy.strings_size() == 4);
    CHECK(copy.strings(3) == "y");
    CHECK(copy.samples().syscall(0) == 4);
    CHECK(copy.events(0).types(0).name() == 4);
  }
  SECTION("with frames replaced, each once") {
    int replaced = 0;
    const auto replace = [&](StackId caller,
                             const v1::Frame& frame) -> std::optional<StackId> {
      if (frame.kind() != v1::Frame::NATIVE) return std::nullopt;
      ++replaced;
      return builder.stack(builder.stack(caller, builder.marker("1")),
                           builder.marker("2"));
    };
    const StackId copy = translator.translate(tables, stack, builder, replace);
    CHECK(translator.translate(tables, stack, builder, replace) == copy);
    CHECK(names_in(builder.chunk(), copy) == "a12b");
    CHECK(replaced == 1);
  }
}

TEST_CASE("native frames come off the top of a stack, up to a limit") {
  ChunkBuilder builder({}, 0);
  const StackId stack = build_stack(builder, "_a__");
  v1::Chunk tables;
  append_tables(builder.chunk(), tables);
  CHECK(names_in(tables, without_native_top(tables, stack, 9)) == "_a");
  CHECK(names_in(tables, without_native_top(tables, stack, 1)) == "_a_");
  CHECK(without_native_top(tables, 99, 9) == 99);
}

}  // namespace gpuprof::capture
