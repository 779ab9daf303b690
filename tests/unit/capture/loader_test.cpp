// Feeding a profile chunk by chunk, and the tree that holds its stacks.
#include <catch2/catch.hpp>
#include <map>
#include <random>

#include "lib/capture/chunk_builder.h"
#include "lib/capture/events.h"
#include "lib/profile/chunks/profile_loader.h"
#include "lib/profile/id_index.h"
#include "lib/profile/stack_fold.h"

namespace gpuprof::profile {
namespace {

// One second of one thread in a function of that name, with a kernel and an
// allocation of a thread that has no samples.
v1::Chunk second_in(std::string_view name, capture::ChunkBuilder& builder) {
  const Nanos begin = builder.chunk().begin_ns();
  const capture::StackId stack =
      builder.stack(capture::kEmptyStack, builder.marker(name));
  builder.samples().add_change({1, stack, v1::ACTIVITY_RUNNING});
  builder.samples().add_tick(kSecond, 0);

  v1::Events& events = *builder.chunk().add_events();
  events.add_types()->set_kind(v1::EventType::KERNEL);
  events.add_types()->set_kind(v1::EventType::ALLOCATION);
  capture::EventWriter writer(events);
  writer.add(
      {.type = 0, .stack = stack, .tid = 9, .start = begin, .duration = 5});
  writer.add({.type = 1,
              .stack = stack,
              .tid = 9,
              .start = begin,
              .id = stack,
              .amount = 100});
  return builder.finish_unencoded(begin + kSecond);
}

void check_has_seconds(const Profile& profile, int seconds) {
  CHECK(profile.duration == seconds * kSecond);
  CHECK(std::ssize(profile.cells) == seconds);
  CHECK(std::ssize(profile.events) == seconds);
  CHECK(profile.threads.size() == 2);
  CHECK(profile.processes.size() == 2);
  REQUIRE(profile.gpus.size() == 1);
  CHECK(profile.gpus[0].time.compute == 5 * seconds);
  REQUIRE(profile.pools.size() == 1);
  CHECK(profile.pools[0].end.allocated == 100U * seconds);
}

// Chains with branches, as a profile has them. Returns each stack's frames.
std::vector<std::vector<FrameId>> grow_at_random(StackTree& tree) {
  std::mt19937 random(6);
  for (int line = 0; line < 3; ++line) tree.intern({.line = line});
  std::vector<std::vector<FrameId>> paths(1);
  std::map<std::vector<FrameId>, StackId> ids;
  StackId stack = kEmptyStack;
  for (int i = 0; i < 3000; ++i) {
    if (random() % 20 == 0) stack = random() % paths.size();
    std::vector<FrameId> path = paths[stack];
    path.push_back(random() % 3);
    const auto [expected, is_new] = ids.try_emplace(path, paths.size());
    if (is_new) paths.push_back(path);
    stack = tree.push(stack, path.back());
    REQUIRE(stack == expected->second);
  }
  return paths;
}

}  // namespace

TEST_CASE(
    "a profile can be looked at between chunks, and is not changed by it") {
  capture::ChunkBuilder builder({}, 0);
  ProfileLoader loader;
  loader.add(second_in("a", builder));
  const Profile early = loader.current();
  loader.add(second_in("b", builder));
  check_has_seconds(loader.current(), 2);
  loader.add(second_in("c", builder));
  check_has_seconds(std::move(loader).finish(), 3);
  check_has_seconds(early, 1);
  CHECK(early.stacks.top(early.cells[0].stack).name == "a");
}

TEST_CASE("equal stacks have equal ids, in whatever order they are pushed") {
  StackTree tree;
  const auto paths = grow_at_random(tree);
  REQUIRE(tree.size() == paths.size());
  for (StackId id = 1; id < tree.size(); ++id) {
    REQUIRE(tree.frames(id) == paths[id]);
    REQUIRE(tree.push(tree.caller(id), tree.top_id(id)) == id);
  }
}

TEST_CASE("frames that differ in any field have different ids") {
  const std::vector<Frame> frames = {{},
                                     {.kind = Frame::Kind::kNative},
                                     {.name = "x"},
                                     {.qualified_name = "x"},
                                     {.file = "x"},
                                     {.line = 1},
                                     {.function_line = 1},
                                     {.library = "x"},
                                     {.address = 1},
                                     {.inlined = true},
                                     {.interpreter = true}};
  StackTree tree;
  for (std::size_t i = 0; i < 2 * frames.size(); ++i) {
    CHECK(tree.intern(frames[i % frames.size()]) == i % frames.size());
  }
}

TEST_CASE("an index tells apart items whose hashes are equal") {
  constexpr std::uint32_t kItems = 100;
  IdIndex index;
  for (std::uint32_t i = 0; i < 2 * kItems; ++i) {
    const std::uint32_t item = i % kItems;
    // These hashes make the probing wrap around the table's end.
    REQUIRE(index.find_or_add(~(item % 3), i, [item](std::uint32_t id) {
      return id == item;
    }) == item);
  }
}

TEST_CASE("a fold sees each frame of a stack once, outermost first") {
  StackTree tree;
  const auto paths = grow_at_random(tree);
  const StackFold<std::vector<FrameId>> fold(
      tree,
      [](const StackTree& stacks, StackId stack, std::vector<FrameId>& path) {
        path.push_back(stacks.top_id(stack));
      });
  // Deepest first, so that callers are asked for after they were passed over.
  for (StackId id = tree.size(); id-- > 0;) REQUIRE(fold[id] == paths[id]);
}

}  // namespace gpuprof::profile
