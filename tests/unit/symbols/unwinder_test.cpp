#include <catch2/catch.hpp>

#include "daemon/symbols/unwind/merge.h"
#include "tests/unit/symbols/own_stack.h"

namespace gpuprof::symbols {
namespace {

struct Fixture : OwnStack {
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
