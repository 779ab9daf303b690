#include <sys/syscall.h>

#include <catch2/catch.hpp>

#include "lib/arch/cpu.h"
#include "lib/arch/instructions.h"
#include "lib/arch/syscalls.h"
#include "lib/os/loaded_elf.h"
#include "lib/os/proc/process.h"

namespace gpuprof::os {
namespace {

#if defined(__x86_64__)
std::span<const std::byte> as_code(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::optional<arch::Call> call_ending(std::string text) {
  text.insert(0, arch::kMaxCallBytes, '\x90');
  return arch::call_before(as_code(text).last<arch::kMaxCallBytes>(), 0x1000);
}
#endif

}  // namespace

TEST_CASE("a status file gives the innermost pid and every uid") {
  const Status status = parse_status(
      "Name:\ta: b\nState:\tT "
      "(stopped)\nTgid:\t70\nPid:\t71\nPPid:\t9\nUid:\t1\t2\t3\t4\n"
      "NSpid:\t71\t33\t5\nCapPrm:\t0000000000080000\n");
  CHECK(status.name == "a: b");
  CHECK(status.state == 'T');
  CHECK(status.tgid == 70);
  CHECK(status.namespace_pid == 5);
  CHECK(status.uids == std::array<uid_t, 4>{1, 2, 3, 4});
  CHECK(status.permitted_capabilities == 0x80000);
}

TEST_CASE("mappings keep spaces in paths and notice deletion") {
  const auto mappings = parse_mappings(
      "1000-3000 r-xp 00002000 fe:01 77     /my libs/a.so (deleted)\n"
      "5000-6000 rw-p 00000000 00:00 0 \n");
  REQUIRE(mappings.size() == 2);
  CHECK(mappings[0].path == "/my libs/a.so");
  CHECK(mappings[0].deleted);
  CHECK(mappings[0].offset == 0x2000);
  CHECK(find_range(mappings, 0x2FFF) == mappings.data());
  CHECK(find_range(mappings, 0x3000) == nullptr);
}

TEST_CASE("one unreadable range does not hold back the others") {
  const std::vector<int> source(3000, 42);
  std::vector<int> copy(source.size());
  std::vector<ReadRequest> requests;
  requests.reserve(source.size());
  for (std::size_t i = 0; i < source.size(); ++i) {
    requests.push_back(
        {i % 700 == 1 ? 8 : reinterpret_cast<Address>(&source[i]),
         bytes_of(copy[i])});
  }
  RemoteMemory(::getpid()).read_all(requests);
  CHECK(std::ranges::count(requests, false, &ReadRequest::done) == 5);
  CHECK(std::ranges::count(copy, 42) == 2995);
}

TEST_CASE("exports are found in a loaded library") {
  RemoteMemory memory(::getpid());
  const auto mappings = Process::self().mappings();
  const auto libc = std::ranges::find_if(mappings, [](const Mapping& m) {
    return m.path.ends_with("/libc.so.6");
  });
  REQUIRE(libc != mappings.end());
  const auto elf = LoadedElf::read(memory, libc->start);
  REQUIRE(elf);
  CHECK(elf->find_export("getppid") == reinterpret_cast<Address>(&::getppid));
  CHECK_FALSE(elf->find_export("getppi"));
}

#if defined(__x86_64__)
TEST_CASE("calls are recognised from their last byte") {
  using namespace std::string_literals;
  CHECK(call_ending("\xE8\x10\x00\x00\x00"s)->target == 0x1010);
  CHECK(call_ending("\xE8\xF0\xFF\xFF\xFF"s)->target == 0x0FF0);
  for (const std::string& indirect :
       {"\xFF\xD0"s, "\xFF\x50\x08"s, "\xFF\x14\x24"s,
        "\xFF\x15\x01\x02\x03\x04"s, "\xFF\x94\x24\x01\x02\x03\x04"s}) {
    const auto call = call_ending(indirect);
    CHECK((call && !call->target));
  }
  CHECK_FALSE(call_ending("\xFF\xE0"s));  // A jump.
  CHECK_FALSE(call_ending("\xC3"s));
}

TEST_CASE("only jumps that leave a function are exits") {
  using namespace std::string_literals;
  const arch::Exits exits =
      arch::tail_jumps(as_code("\xEB\x00\x90\xE9\x00\x01\x00\x00"s), 0x1000);
  CHECK(exits.targets == std::vector<Address>{0x1108});
  CHECK_FALSE(exits.indirect);
  CHECK(arch::tail_jumps(as_code("\x5B\xFF\xE0"), 0x1000).indirect);
}
#endif

TEST_CASE("system calls have names") {
  CHECK(arch::syscall_name(SYS_futex) == "futex");
  CHECK(arch::syscall_name(99'999) == "syscall 99999");
}

}  // namespace gpuprof::os
