// What is read from a running process: its files in /proc, the libraries in its
// memory, and CPython's structures.
#include "lib/os/proc/process.h"

#include <algorithm>
#include <array>

#include "lib/cpython/layout/line_table.h"
#include "lib/cpython/tasks/async_tasks.h"
#include "lib/cpython/tasks/greenlets.h"
#include "lib/cpython/variables/value_reader.h"
#include "lib/cpython/variables/variables.h"
#include "lib/os/loaded_elf.h"
#include "tests/fuzz/mutators.h"
#include "tests/unit/cpython/fake_python.h"
#include "tests/unit/symbols/specimens.h"

namespace gpuprof::fuzz {
namespace {

using namespace std::string_literals;
using cpython::FakePython;
using Motion = cpython::StackReader::Motion;

Verdict parse_proc_file(std::string_view input) {
  const os::Status status = os::parse_status(input);
  FUZZ_REQUIRE(status.name.size() <= input.size());
  const std::vector<os::Mapping> mappings = os::parse_mappings(input);
  for (std::size_t i = 1; i < mappings.size(); ++i) {
    FUZZ_REQUIRE(mappings[i - 1].end <= mappings[i].start);
  }
  for (const os::Mapping& mapping : mappings) {
    os::is_loaded_object(mapping, mappings);
    const os::Mapping* found = os::find_range(mappings, mapping.start);
    FUZZ_REQUIRE(found == nullptr || mapping.start < found->end);
  }
  return status.tgid != 0 || !mappings.empty() ? Verdict::kAccepted
                                               : Verdict::kRefused;
}

const Registration kProcFile({
    .name = "proc_file",
    .run = parse_proc_file,
    .seeds =
        [] {
          return Seeds{
              "Name:\ta: b\nState:\tT "
              "(stopped)\nTgid:\t70\nPid:\t71\nPPid:\t9\n"
              "TracerPid:\t0\nUid:\t1\t2\t3\t4\nGid:\t1\t2\t3\t4\n"
              "NSpid:\t71\t33\nVmSize:\t9 kB\nVmLib:\t4 kB\nThreads:\t2\n"
              "CapPrm:\t80000\nCapEff:\t0\nCapBnd:\t1ff\nSeccomp:\t2\n",
              "1000-3000 r--p 00000000 fe:01 77     /my libs/a.so (deleted)\n"
              "3000-4000 r-xp 00002000 fe:01 77     /my libs/a.so (deleted)\n"
              "5000-6000 rw-p 00000000 00:00 0 \n"};
        },
    .quick_runs = 3000,
    .max_length = 512,
});

// A library's file, which begins as the loader would map it.
struct LibraryImage final : os::Memory {
  static constexpr Address kBase = 0x10000;

  std::size_t read_some(Address address, std::span<std::byte> into) override {
    if (address - kBase >= bytes.size()) return 0;
    return bytes.copy(reinterpret_cast<char*>(into.data()), into.size(),
                      address - kBase);
  }

  std::string bytes;
};

// The bytes of a specimen's segments, each at its address.
const std::string& loaded_specimen() {
  static const std::string image = [] {
    const symbols::ElfFile file(
        os::open_at(AT_FDCWD, symbols::specimen_path("stripped")));
    std::string bytes(0x8000, '\0');
    for (Address address = 0; address < bytes.size();) {
      const auto segment = file.bytes_at(address);
      std::ranges::copy(segment, reinterpret_cast<std::byte*>(&bytes[address]));
      address += std::max<std::size_t>(segment.size(), 1);
    }
    return bytes;
  }();
  return image;
}

Verdict find_export(std::string_view input) {
  constexpr std::size_t kTableBytes = 0x600;  // Headers, hashes and symbols.
  constexpr std::size_t kDynamicBytes = 0x200;
  static const Address dynamic =
      symbols::ElfFile(
          os::open_at(AT_FDCWD, symbols::specimen_path("stripped")))
          .segment(PT_DYNAMIC)
          ->p_vaddr;
  LibraryImage image;
  image.bytes = loaded_specimen();
  for (const Patch& patch : patches_in(input)) {
    const std::span bytes(image.bytes);
    patch.apply(patch.area % 4 == 0 ? bytes.subspan(dynamic, kDynamicBytes)
                                    : bytes.first(kTableBytes));
  }
  const auto elf = os::LoadedElf::read(image, LibraryImage::kBase);
  if (!elf) return Verdict::kRefused;
  elf->find_export("_PyRuntime");
  return elf->find_export("enter") ? Verdict::kAccepted : Verdict::kRefused;
}

const Registration kLoadedElf({
    .name = "loaded_elf",
    .run = find_export,
    .seeds = patch_seeds,
    .mutate = mutate_patches,
    .quick_runs = 3000,
    .max_length = 256,
});

// The first four bytes are the first line.
Verdict decode_line_table(std::string_view input) {
  int first_line = 0;
  input.remove_prefix(
      input.copy(reinterpret_cast<char*>(&first_line), sizeof first_line));
  for (const int minor : {9, 10, 11}) {
    const cpython::LineTable table(input, first_line, minor);
    FUZZ_REQUIRE(table.size() <= input.size() + 1);
    for (std::uint64_t offset = 0; offset < 300; offset += 1 + offset / 4) {
      FUZZ_REQUIRE(table.line_at(offset) >= 0);
    }
  }
  return Verdict::kAccepted;
}

const Registration kLineTable({
    .name = "line_table",
    .run = decode_line_table,
    .seeds =
        [] {
          return Seeds{"\x0A\0\0\0\x04\x01\x00\x7F\x00\x01\x06\xFE"s,
                       "\xFF\xFF\xFF\x7F\x04\x01\x02\x80\x06\xFF"s,
                       "\0\0\0\x80\x81\x00\xF8\xE8\x49\x03"s};
        },
    .quick_runs = 3000,
    .max_length = 200,
    .must_refuse_some = false,
});

// Three frames in each layout, made once.
const std::vector<FakePython>& sound_interpreters() {
  static const std::vector<FakePython> interpreters = [] {
    std::vector<FakePython> all;
    for (const cpython::ReleaseLayout& release : cpython::release_layouts()) {
      FakePython& python = all.emplace_back(release);
      for (const char* name : {"outer", "middle", "inner"}) {
        python.call(python.add_code(name, 10), 1);
      }
    }
    return all;
  }();
  return interpreters;
}

// The word that `index` chooses, from the thread's state on.
Address word_of(const FakePython& python, std::size_t index) {
  const Address end = FakePython::kBase + python.bytes.size();
  return python.thread.address +
         8 * (index % ((end - python.thread.address) / 8));
}

// Here a patch replaces a whole word, often with a pointer to another.
void patch_word(FakePython& python, const Patch& patch) {
  const auto value = static_cast<std::uint8_t>(patch.value);
  const Address pointer = word_of(python, value << 5 | patch.area >> 3);
  const std::array<Address, 8> words = {
      pointer,     pointer, pointer,     Random(value)(),
      value % 64U, value,   ~Address{0}, Address{value} << patch.area / 8 * 2};
  python.put(word_of(python, patch.offset), 0, words[patch.area % 8]);
}

// The first patch chooses the layout, and the last ones what is taken for an
// object.
Verdict walk_interpreter(std::string_view input) {
  constexpr std::size_t kMaxBytesRead = 256 << 20;
  const std::vector<Patch> patches = patches_in(input);
  const FakePython& sound = sound_interpreters().at(
      patches.empty() ? 0 : patches[0].area % sound_interpreters().size());
  FakePython python = sound;
  const cpython::Layout& layout = python.runtime.layout;
  cpython::CodeCache codes(python, python.runtime);
  cpython::StackReader reader(python, layout, codes, python.thread);

  // A reader remembers, so it sees the interpreter before the damage too.
  if (patches.size() % 2 == 1) reader.read(Motion::kMoving);
  for (const Patch& patch : patches) patch_word(python, patch);
  for (const Motion motion :
       {Motion::kMoving, Motion::kStill, Motion::kPaused}) {
    reader.read(motion);
    if (motion == Motion::kPaused) reader.confirm();
    for (const cpython::Frame& frame : reader.stack().frames) {
      FUZZ_REQUIRE(frame.code != nullptr && frame.line >= 0);
    }
  }
  const bool is_whole = reader.stack().frames.size() == 3;

  std::size_t taken = 0;
  const auto any_word = [&] {
    if (patches.empty()) return python.thread.address;
    return word_of(python, patches.rbegin()[taken++ % patches.size()].offset);
  };
  list_interpreters(python, python.runtime);
  const cpython::Objects objects(python, layout);
  objects.attribute(any_word(), "name");
  objects.dict_items(any_word());
  objects.set_items(any_word());
  objects.natural_number(any_word());
  const cpython::Interpreter anywhere{
      any_word(), any_word(), any_word(), {{.id = {any_word(), 0, 0}}}};
  suspended_tasks(objects, codes, anywhere);
  gc_callback_code(objects, anywhere);
  greenlet_stack(objects, codes, any_word());
  cpython::ValueReader(objects).read(any_word());
  cpython::Code anything;
  anything.address = any_word();
  anything.name = "<module>";
  variables_of(objects, any_word(), anything, 100);
  FUZZ_REQUIRE(python.bytes_read < kMaxBytesRead);

  python.bytes = sound.bytes;
  cpython::CodeCache fresh_codes(python, python.runtime);
  cpython::StackReader fresh(python, layout, fresh_codes, python.thread);
  fresh.read(Motion::kMoving);
  FUZZ_REQUIRE(fresh.stack().frames.size() == 3);
  return is_whole ? Verdict::kAccepted : Verdict::kRefused;
}

// One for each layout. Their patches fall on the first word, which no walk
// reads.
Seeds interpreter_seeds() {
  Seeds seeds;
  for (std::size_t i = 0; i < sound_interpreters().size(); ++i) {
    seeds.push_back({0, 0, static_cast<char>(i), 0});
  }
  return seeds;
}

const Registration kInterpreter({
    .name = "interpreter",
    .run = walk_interpreter,
    .seeds = interpreter_seeds,
    .mutate = mutate_patches,
    .quick_runs = 3000,
    .max_length = 256,
});

}  // namespace
}  // namespace gpuprof::fuzz
