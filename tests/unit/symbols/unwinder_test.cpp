#include <ucontext.h>

#include <catch2/catch.hpp>

#include "daemon/sampling/address_space.h"
#include "daemon/symbols/unwind/merge.h"
#include "tests/unit/fuzzing.h"
#include "tests/unit/symbols/specimens.h"

namespace gpuprof::symbols {
namespace {

// This thread's own stack, copied from within a specimen.
struct Fixture {
  StackCopy stack;
  std::shared_ptr<const CodeMap> code;

  Fixture() {
    call_through("symbols-only", [this] {
      const os::Process self = os::Process::self();
      os::RemoteMemory memory(self.pid());
      sampling::ModuleCache modules;
      sampling::AddressSpace space(self, memory, modules, 0);
      space.refresh({}, 0);
      code = space.code();

      ucontext_t context{};
      ::getcontext(&context);
      const auto& values = context.uc_mcontext.gregs;
      arch::Registers registers(values[REG_RSP], values[REG_RIP]);
      registers.set(arch::Registers::kFramePointer, values[REG_RBP]);
      space.copy_stack(registers, stack);
    });
  }

  std::vector<std::string> names(const NativeStack& unwound) const {
    std::vector<std::string> result;
    for (const NativeFrame& frame : unwound.frames) {
      const CodeRange* range = os::find_range(*code, frame.pc);
      result.push_back(range == nullptr
                           ? "[gap]"
                           : range->module->locate(frame.pc - *range->bias())
                                 .front()
                                 .function);
    }
    return result;
  }
};

std::string order(const std::vector<MergedFrame>& merged) {
  std::string text;
  for (const auto [is_python, index] : merged) {
    text += (is_python ? "p" : "n") + std::to_string(index) + " ";
  }
  return text;
}

}  // namespace

TEST_CASE_METHOD(Fixture, "a stack unwinds to its root") {
  const NativeStack unwound = Unwinder(code).unwind(stack);
  CHECK(unwound.reached_root);
  CHECK(names(unwound).back() == "_start");
  CHECK_THAT(names(unwound),
             Catch::VectorContains(std::string("specimen::outer")));
}

TEST_CASE_METHOD(Fixture,
                 "without the frame pointer, as of a sleeping thread, the "
                 "callers are the same") {
  const auto expected = names(Unwinder(code).unwind(stack));
  stack.registers = arch::Registers(stack.registers.sp(), stack.registers.pc());
  CHECK(names(Unwinder(code).unwind(stack)) == expected);
}

TEST_CASE_METHOD(Fixture, "zeros on the stack are not a root") {
  std::ranges::fill(stack.bytes, std::byte{0});
  CHECK_FALSE(Unwinder(code).unwind(stack).reached_root);
}

TEST_CASE_METHOD(
    Fixture,
    "damaged stacks and unwind entries never crash or hang the unwinder",
    "[fuzz]") {
  const std::string sound =
      os::read_file(specimen_path("symbols-only")).value();
  const ElfFile layout(file_with(sound));
  std::mt19937_64 random(1);
  for (int round = 0; round < fuzz_rounds(300); ++round) {
    std::string bytes = sound;
    const GElf_Shdr& section =
        layout.section(round % 4 == 0 ? ".eh_frame_hdr" : ".eh_frame")->header;
    damage(std::span(bytes).subspan(section.sh_offset, section.sh_size),
           random);
    CodeMap damaged_code = *code;
    for (CodeRange& range : damaged_code) {
      if (range.module && range.module->path().ends_with("symbols-only.so")) {
        range.module =
            std::make_shared<Module>("/damaged.so", file_with(bytes), nullptr);
      }
    }
    StackCopy damaged_stack = stack;
    damage({reinterpret_cast<char*>(damaged_stack.bytes.data()), 4096}, random);
    REQUIRE_FALSE(Unwinder(std::make_shared<CodeMap>(damaged_code))
                      .unwind(damaged_stack)
                      .frames.empty());
  }
}

TEST_CASE("Python frames follow the native frame that holds their anchor") {
  NativeStack native{.frames = {{1, 100}, {1, 200}, {1, 300}, {1, 400}},
                     .reached_root = true};
  const std::vector<Address> anchors = {350, 350, 150};
  CHECK(order(merge(native, anchors)) == "n3 n2 p0 p1 n1 n0 p2 ");

  native.frames.resize(2);
  native.reached_root = false;
  CHECK(order(merge(native, anchors)) == "p0 p1 n1 n0 p2 ");
}

TEST_CASE("Python frames whose evaluator lies in a gap are its callees") {
  const NativeStack native{.frames = {{1, 100}, {0, 392}, {1, 400}},
                           .reached_root = true};
  CHECK(order(merge(native, std::vector<Address>{250})) == "n2 n1 p0 n0 ");
}

TEST_CASE(
    "without anchors, evaluators are counted from the end that is known") {
  const std::vector<Address> evaluators = {300, 200};
  CHECK(anchors_by_count(evaluators, 1, true) == std::vector<Address>{300});
  CHECK(anchors_by_count(evaluators, 3, false) ==
        std::vector<Address>{~Address{0}, 300, 200});
}

}  // namespace gpuprof::symbols
