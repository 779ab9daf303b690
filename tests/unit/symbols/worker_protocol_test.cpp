#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <catch2/catch.hpp>
#include <thread>

#include "daemon/symbols/worker/channel.h"
#include "daemon/symbols/worker/protocol.h"

namespace gpuprof::symbols::worker {
namespace {

wire::Symbols two_symbols() {
  wire::Symbols message;
  add_symbol({"ab12", 7, {{"f", "f.c", 3}, {"g", "g.h", 4, true}}}, message);
  add_symbol({"", 0, {{"not UTF-8: \xff", "", -1}}}, message);
  return message;
}

wire::Stacks two_stacks() {
  wire::Stacks message;
  add_stack({{{1, 2}, {3, 4, true}}, true}, message);
  add_stack({{{5, 6}}, false}, message);
  return message;
}

std::vector<NativeStack> read_two_stacks(const wire::Stacks& message) {
  const StackCopy copy;
  const std::vector<UnwindJob> jobs(2, {nullptr, &copy});
  return read_stacks(message, jobs);
}

std::pair<os::Fd, os::Fd> connected_sockets() {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  return {os::Fd(ends[0]), os::Fd(ends[1])};
}

}  // namespace

TEST_CASE("a worker's answers are read as they were written") {
  const std::vector<Symbol> symbols = read_symbols(two_symbols(), 2);
  CHECK(symbols.at(0).build_id == "ab12");
  CHECK(symbols.at(0).function_start == 7);
  CHECK(symbols.at(0).locations.at(1).file == "g.h");
  CHECK(symbols.at(0).locations.at(1).line == 4);
  CHECK(symbols.at(0).locations.at(1).inlined);
  CHECK(symbols.at(1).locations.at(0).function == "not UTF-8: \xff");
  CHECK(symbols.at(1).locations.at(0).line == 0);

  const std::vector<NativeStack> stacks = read_two_stacks(two_stacks());
  CHECK(stacks.at(0).reached_root);
  CHECK(stacks.at(0).frames.at(1).interrupted);
  CHECK_FALSE(stacks.at(1).reached_root);
  CHECK(stacks.at(1).frames.at(0).pc == 5);
  CHECK(stacks.at(1).frames.at(0).sp == 6);
}

TEST_CASE("a worker's stacks are refused if out of bounds") {
  wire::Stacks message = two_stacks();
  SECTION("an answer of another kind") { message.Clear(); }
  SECTION("one too many") { add_stack({}, message); }
  SECTION("a short column") { message.mutable_sps()->RemoveLast(); }
  SECTION("a false count") { message.set_frame_counts(0, 1 << 30); }
  SECTION("more frames than the copy could hold") {
    message.Clear();
    add_stack({}, message);
    add_stack({std::vector<NativeFrame>(CfiStepper::kMaxFrames + 1)}, message);
  }
  CHECK_THROWS_AS(read_two_stacks(message), WorkerError);
}

TEST_CASE("a worker's symbols are refused if out of bounds") {
  wire::Symbols message = two_symbols();
  SECTION("no location") {
    message.set_location_counts(0, 3);
    message.set_location_counts(1, 0);
  }
  SECTION("too many locations") {
    message.Clear();
    add_symbol({"", 0, std::vector<Location>(1)}, message);
    add_symbol({"", 0, std::vector<Location>(257)}, message);
  }
  SECTION("a negative line") { message.set_lines(0, -1); }
  SECTION("a name past the text") { message.mutable_files()->set_sizes(2, 1); }
  SECTION("text left over") { message.mutable_files()->set_sizes(1, 1); }
  SECTION("a path for a build id") {
    message.mutable_build_ids()->set_text("../x");
  }
  CHECK_THROWS_AS(read_symbols(message, 2), WorkerError);
}

TEST_CASE("a worker's requests are refused if out of bounds") {
  CHECK_THROWS_AS(read_build_id("../x"), WorkerError);
  CHECK_THROWS_AS(read_build_id(std::string(130, 'a')), WorkerError);
  wire::Open request;
  for (int i = 0; i < 8; ++i) add_string("/x", *request.mutable_paths());
  CHECK(read_paths(request).size() == 8);
  add_string("/x", *request.mutable_paths());
  CHECK_THROWS_AS(read_paths(request), WorkerError);
}

TEST_CASE("stack copies and files cross a channel") {
  // Larger than a socket's buffer, so that it is read in pieces.
  std::vector<StackCopy> sent(2);
  sent[0] = {{0x100, 0x200}, 0x80, std::vector(1 << 20, std::byte{1}), true};
  sent[0].registers.set(arch::Registers::kFramePointer, 0);
  sent[1] = {{0x300, 0x400}, 0x280, std::vector(24, std::byte{2}), false};
  wire::ToWorker request;
  std::vector<std::span<const std::byte>> pieces;
  for (const StackCopy& stack : sent) {
    write_stack_copy(stack, *request.mutable_unwind()->add_stacks());
    pieces.emplace_back(stack.bytes);
  }
  const std::array files = {os::Fd(), os::open_at(AT_FDCWD, "/dev/null")};

  auto sockets = connected_sockets();
  const std::jthread sender(
      [&] { Channel(std::move(sockets.first)).send(request, files, pieces); });
  wire::ToWorker received;
  const Attachments attachments =
      Channel(std::move(sockets.second)).receive(received);
  CHECK(attachments.files.size() == 1);
  REQUIRE(received.unwind().stacks_size() == 2);
  std::span<const std::byte> payload = attachments.payload;
  StackCopy stack;
  for (int i = 0; i < 2; ++i) {
    read_stack_copy(received.unwind().stacks(i), payload, stack);
    CHECK(stack.start == sent[i].start);
    CHECK(stack.clipped == sent[i].clipped);
    CHECK((stack.bytes == sent[i].bytes));
    for (int number = 0; number < arch::Registers::kCount; ++number) {
      CHECK(stack.registers.get(number) == sent[i].registers.get(number));
    }
  }
  CHECK_THROWS_AS(read_stack_copy(received.unwind().stacks(1), payload, stack),
                  WorkerError);
}

TEST_CASE("a channel refuses what is too large or is no message") {
  using namespace std::string_view_literals;
  // The sizes of the message and of the payload, and then the message.
  const std::string_view bytes =
      GENERATE("\xff\xff\xff\xff\x01\0\0\0"sv, "\0\0\0\0\x01\0\0\x02"sv,
               "\x01\0\0\0\0\0\0\0\xff"sv);
  auto sockets = connected_sockets();
  REQUIRE(os::write_all(os::Fd(std::move(sockets.first)).get(), bytes));
  wire::FromWorker message;
  CHECK_THROWS_WITH(Channel(std::move(sockets.second)).receive(message),
                    "sent nonsense");
}

}  // namespace gpuprof::symbols::worker
