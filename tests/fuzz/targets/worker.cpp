// What a symbol worker sends to the daemon, which a target's file may have
// taken over.
#include <sys/socket.h>

#include <array>

#include "daemon/symbols/worker/channel.h"
#include "daemon/symbols/worker/protocol.h"
#include "tests/fuzz/target.h"

namespace gpuprof::fuzz {
namespace {

namespace wire = symbols::wire;
namespace worker = symbols::worker;

// As if the daemon had asked two questions.
Verdict read_answer(const wire::FromWorker& message) try {
  constexpr std::size_t kAsked = 2;
  if (message.has_stacks()) {
    const symbols::StackCopy copy;
    const std::vector<symbols::UnwindJob> jobs(kAsked, {nullptr, &copy});
    FUZZ_REQUIRE(worker::read_stacks(message.stacks(), jobs).size() == kAsked);
  } else if (message.has_symbols()) {
    const auto found = worker::read_symbols(message.symbols(), kAsked);
    FUZZ_REQUIRE(found.size() == kAsked);
    FUZZ_REQUIRE(!found[0].locations.empty() && !found[1].locations.empty());
  } else if (message.has_open()) {
    worker::read_paths(message.open());
  } else if (message.has_download()) {
    const std::string id = worker::read_build_id(message.download());
    FUZZ_REQUIRE(id.find_first_not_of("0123456789abcdef") == id.npos);
  } else {
    const auto names = worker::read_strings(message.demangled(), kAsked);
    FUZZ_REQUIRE(names.size() == kAsked);
  }
  return Verdict::kAccepted;
} catch (const worker::WorkerError&) {
  return Verdict::kRefused;
}

Seeds answer_seeds() {
  std::array<wire::FromWorker, 5> answers;
  for (const bool flag : {true, false}) {
    worker::add_stack({{{1, 2}, {3, 4, flag}}, flag},
                      *answers[0].mutable_stacks());
    worker::add_symbol({"ab12", 7, {{"f", "f.c", 3}, {"g", "g.h", 4, flag}}},
                       *answers[1].mutable_symbols());
    worker::add_string("name", *answers[2].mutable_demangled());
    worker::add_string("/x", *answers[3].mutable_open()->mutable_paths());
  }
  answers[4].set_download("ab12");
  Seeds seeds;
  for (const wire::FromWorker& answer : answers) {
    seeds.push_back(answer.SerializeAsString());
  }
  return seeds;
}

const Registration kWorkerAnswer({
    .name = "worker_answer",
    .run =
        [](std::string_view input) {
          wire::FromWorker message;
          return message.ParseFromString(std::string(input))
                     ? read_answer(message)
                     : Verdict::kRefused;
        },
    .seeds = answer_seeds,
    .quick_runs = 20'000,
    .max_length = 256,
});

Verdict receive_frame(std::string_view input) try {
  std::array<int, 2> ends{};
  FUZZ_REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  FUZZ_REQUIRE(os::write_all(os::Fd(ends[0]).get(), input));
  wire::FromWorker message;
  const worker::Attachments rest =
      worker::Channel(os::Fd(ends[1])).receive(message);
  FUZZ_REQUIRE(rest.message_bytes + rest.payload.size() <= input.size());
  return Verdict::kAccepted;
} catch (const worker::WorkerError&) {
  return Verdict::kRefused;
}

const Registration kWorkerChannel({
    .name = "worker_channel",
    .run = receive_frame,
    // The sizes of the message and of the payload, and then those two.
    .seeds =
        [] {
          return Seeds{{4, 0, 0, 0, 1, 0, 0, 0, 0x32, 2, 'a', 'b', 0}};
        },
    .quick_runs = 500,
    .max_length = 64,
});

}  // namespace
}  // namespace gpuprof::fuzz
