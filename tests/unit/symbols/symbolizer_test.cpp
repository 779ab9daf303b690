#include <catch2/catch.hpp>

#include "daemon/symbols/elf/demangle.h"
#include "daemon/symbols/elf/module.h"
#include "tests/unit/symbols/specimens.h"

namespace gpuprof::symbols {
namespace {

Module open_specimen(const std::string& name) {
  return {specimen_path(name), os::open_at(AT_FDCWD, specimen_path(name)),
          specimen_roots()};
}

}  // namespace

TEST_CASE("DWARF gives lines and inlined frames, wherever it is kept") {
  const auto* name = GENERATE("gcc-dwarf4", "gcc-dwarf5", "clang-dwarf4",
                              "clang-dwarf5", "gcc-lto", "compressed", "linked",
                              "linked-without-id", "packaged");
  CAPTURE(name);
  const CallSite site = call_through(name);
  const std::vector<Location> locations =
      open_specimen(name).locate(site.address);
  REQUIRE(locations.size() == 3);
  CHECK(locations[0].function == "specimen::outer");
  CHECK_THAT(locations[1].function, Catch::EndsWith("middle"));
  CHECK_THAT(locations[2].function, Catch::EndsWith("inner"));
  for (std::size_t i = 0; i < locations.size(); ++i) {
    CHECK(locations[i].line == site.lines[i]);
    CHECK(locations[i].inlined == (i > 0));
    CHECK_THAT(locations[i].file, Catch::EndsWith("specimen.cpp"));
  }
}

TEST_CASE("a symbol table gives the function alone") {
  const auto locations = open_specimen("symbols-only")
                             .locate(call_through("symbols-only").address);
  REQUIRE(locations.size() == 1);
  CHECK(locations[0].function == "specimen::outer");
  CHECK(locations[0].line == 0);
}

TEST_CASE("stripped code does not borrow a neighbour's name") {
  CHECK(open_specimen("stripped")
            .locate(call_through("stripped").address)
            .at(0)
            .function.empty());
}

TEST_CASE("a debug file of another build is ignored") {
  std::string bytes = os::read_file(specimen_path("linked")).value();
  const std::string id = open_specimen("linked").elf().build_id();
  std::string raw;
  for (std::size_t i = 0; i < id.size(); i += 2) {
    raw += static_cast<char>(std::stoi(id.substr(i, 2), nullptr, 16));
  }
  bytes.at(bytes.find(raw)) ^= 1;
  Module module(specimen_path("linked"), file_with(bytes), specimen_roots());
  CHECK(module.locate(call_through("linked").address).at(0).function.empty());
}

TEST_CASE("a file that is empty, cut, missing or shrinking gives no name") {
  const std::string bytes = os::read_file(specimen_path("gcc-dwarf5")).value();
  const Address address = call_through("gcc-dwarf5").address;
  for (const std::size_t size : {0, 10, 64, 1000, 8000}) {
    CHECK(Module("/cut.so", file_with(bytes.substr(0, size)), {})
              .locate(address)
              .at(0)
              .function.empty());
  }
  CHECK(Module("/missing.so", {}, {}).locate(address).at(0).function.empty());

  Module shrinking("/shrinking.so", file_with(bytes), {});
  REQUIRE(::ftruncate(shrinking.elf().file().get(), 0) == 0);
  CHECK(shrinking.locate(address).at(0).function.empty());
}

TEST_CASE("only ELF files are handed to a worker") {
  const auto count = [](const std::string& path) {
    return specimen_roots()->open({&path, 1}).size();
  };
  CHECK(count(specimen_path("linked")) == 1);
  CHECK(count(GPUPROF_SPECIMENS "/cmake_install.cmake") == 0);
  CHECK(count(GPUPROF_SPECIMENS) == 0);
  const os::Fd ours = os::open_at(AT_FDCWD, specimen_path("linked"));
  CHECK(count(os::path_of(ours.get())) == 0);
}

TEST_CASE("names are demangled without parameters or clone suffixes") {
  CHECK(demangle("_ZN2at4_ops2mm4callERKNS_6TensorES4_.cold") ==
        "at::_ops::mm::call");
  CHECK(demangle("take_gil.lto_priv.0") == "take_gil");
  CHECK(demangle("omp.outlined") == "omp.outlined");
  CHECK(demangle("_ZN3c1012function_refIT99_") == "c10::function_ref::...");
  CHECK(demangle("_Znonsense") == "_Znonsense");
}

TEST_CASE("both of Rust's schemes are demangled, without hashes") {
  CHECK(demangle("_ZN4core3fmt5write17h0123456789abcdefE.llvm.17") ==
        "core::fmt::write");
  CHECK(demangle("_ZN35_$LT$a..Bpe$u20$as$u20$a..Model$GT$8tokenize"
                 "17h0123456789abcdefE") == "<a::Bpe as a::Model>::tokenize");
  CHECK(demangle("_RNvNtCs1234_4rope5split4next.cold") == "rope::split::next");
  CHECK(demangle("_ZN2at17has_internal_overE") == "at::has_internal_over");
  CHECK(demangle("_Run") == "_Run");
}

TEST_CASE("a name that expands exponentially or nests deeply is cut off") {
  std::string doubling = "_Z1fI1AIiiE";
  for (char level = '1'; level <= 'Z';
       level = level == '9' ? 'A' : static_cast<char>(level + 1)) {
    doubling += std::string("S0_IS") + level + "_S" + level + "_E";
  }
  const std::string cut = demangle(doubling + "Evv");
  CHECK(cut.starts_with("f<A<int, int>"));
  CHECK(std::ssize(cut) < 20'000);
  CHECK(demangle("_Z1fI" + std::string(16'000, 'P') + "iEvv").size() < 20'000);
}

}  // namespace gpuprof::symbols
