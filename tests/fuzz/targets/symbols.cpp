// What the symbolizer reads: a target's libraries and copies of its stacks.
#include <array>

#include "daemon/symbols/unwind/unwinder.h"
#include "tests/fuzz/mutators.h"
#include "tests/unit/symbols/own_stack.h"
#include "tests/unit/symbols/specimens.h"

namespace gpuprof::fuzz {
namespace {

// A library, and where its sections are.
struct Specimen {
  explicit Specimen(const std::string& name)
      : path(symbols::specimen_path(name)),
        bytes(os::read_file(path).value()),
        call_site(symbols::call_through(name).address),
        layout(symbols::file_with(bytes)) {}

  std::string path;
  std::string bytes;
  Address call_site;
  symbols::ElfFile layout;
};

std::span<char> part_of(std::string& file,
                        const symbols::ElfFile::Section& section) {
  return std::span(file).subspan(section.header.sh_offset,
                                 section.bytes.size());
}

// The first patch chooses the specimen. Each falls on one section, or else
// anywhere, which includes the headers.
Verdict locate_in_library(std::string_view input) {
  static const std::array specimens = {
      Specimen("gcc-dwarf4"), Specimen("gcc-dwarf5"), Specimen("clang-dwarf5"),
      Specimen("compressed"), Specimen("linked"),     Specimen("packaged")};
  const std::vector<Patch> patches = patches_in(input);
  const std::size_t choice = patches.empty() ? 0 : patches[0].offset;
  const Specimen& specimen = specimens[choice % specimens.size()];
  const auto& sections = specimen.layout.sections();
  std::string bytes = specimen.bytes;
  for (const Patch& patch : patches) {
    const auto& section = sections[patch.area % sections.size()];
    patch.apply(section.bytes.empty() ? bytes : part_of(bytes, section));
  }
  symbols::Module module(specimen.path, symbols::file_with(bytes),
                         symbols::specimen_roots());
  const auto locations = module.locate(specimen.call_site);
  FUZZ_REQUIRE(!locations.empty());
  module.import_at(0x1000 + (patches.empty() ? 0 : patches.back().area));
  module.call_before(specimen.call_site + 1);
  return locations.size() == 3 ? Verdict::kAccepted : Verdict::kRefused;
}

const Registration kLibrary({
    .name = "library",
    .run = locate_in_library,
    .seeds = patch_seeds,
    .mutate = mutate_patches,
    .quick_runs = 3000,
    .max_length = 128,
});

// Patches fall on the stack, and on the unwind entries of a library in it.
Verdict unwind_stack(std::string_view input) {
  constexpr std::size_t kPatchedStackBytes = 4096;
  static const Specimen specimen("symbols-only");
  static const symbols::OwnStack own;
  std::string bytes = specimen.bytes;
  symbols::StackCopy stack = own.stack;
  const std::span stack_bytes(reinterpret_cast<char*>(stack.bytes.data()),
                              std::min(kPatchedStackBytes, stack.bytes.size()));
  const std::span entries =
      part_of(bytes, *specimen.layout.section(".eh_frame"));
  const std::array<std::span<char>, 5> areas = {
      stack_bytes, stack_bytes, entries, entries,
      part_of(bytes, *specimen.layout.section(".eh_frame_hdr"))};
  for (const Patch& patch : patches_in(input)) {
    patch.apply(areas[patch.area % areas.size()]);
  }
  const auto code = std::make_shared<symbols::CodeMap>(*own.code);
  for (symbols::CodeRange& range : *code) {
    if (range.module && range.module->path().ends_with("symbols-only.so")) {
      range.module = std::make_shared<symbols::Module>(
          "/damaged.so", symbols::file_with(bytes), nullptr);
    }
  }
  const symbols::NativeStack unwound = symbols::Unwinder(code).unwind(stack);
  FUZZ_REQUIRE(!unwound.frames.empty());
  static const std::size_t sound_depth =
      symbols::Unwinder(own.code).unwind(own.stack).frames.size();
  return unwound.reached_root && unwound.frames.size() == sound_depth
             ? Verdict::kAccepted
             : Verdict::kRefused;
}

const Registration kUnwinding({
    .name = "unwinding",
    .run = unwind_stack,
    .seeds = patch_seeds,
    .mutate = mutate_patches,
    .quick_runs = 600,
    .max_length = 128,
});

}  // namespace
}  // namespace gpuprof::fuzz
