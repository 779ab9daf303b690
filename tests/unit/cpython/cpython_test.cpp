#include <catch2/catch.hpp>

#include "tests/unit/cpython/fake_python.h"

namespace gpuprof::cpython {
namespace {

using Motion = StackReader::Motion;

struct Fixture {
  const ReleaseLayout& release = release_layouts()[GENERATE(
      range(std::size_t{0}, release_layouts().size()))];
  FakePython python{release};
  const Layout& layout = python.runtime.layout;
  CodeCache codes{python, python.runtime};
  StackReader reader{python, layout, codes, python.thread};

  Address outer = python.call(python.add_code("outer", 10), 1);
  Address middle_code = python.add_code("middle", 20);
  Address middle = python.call(middle_code, 2);
  Address inner = python.call(python.add_code("inner", 30), 3);

  std::string read(Motion motion = Motion::kMoving) {
    reader.read(motion);
    return shown();
  }

  std::string shown() const {
    std::string text;
    for (const Frame& frame : reader.stack().frames) {
      text += frame.code->name + ":" + std::to_string(frame.line) + " ";
    }
    return reader.stack().unsettled ? text + "unsettled" : text;
  }
};

}  // namespace

TEST_CASE_METHOD(Fixture, "the walk gives names and lines in every layout") {
  CAPTURE(release.since.text());
  CHECK(read(Motion::kStill) == "outer:11 middle:22 inner:33 ");
  CHECK(read() == "outer:11 middle:22 inner:33 ");
  CHECK(reader.read(Motion::kMoving) == 3);
}

TEST_CASE_METHOD(Fixture, "a frame has its self only if both copies agree") {
  codes.read_self_of(
      [](std::string_view, std::string_view name) { return name == "middle"; });
  const auto set_self = [this](Address self) {
    python.put(middle, layout.frame_locals, self);
  };
  const auto self = [this] { return reader.stack().frames.at(1).self; };
  python.put(outer, layout.frame_locals, Address{0x800});
  set_self(0x1000);
  for (int i = 0; i < 20; ++i) read();
  CHECK(self() == 0x1000);
  CHECK(reader.stack().frames.at(0).self == 0);

  // By now one copy would do, had nothing changed.
  set_self(0x2000);
  read();
  CHECK(self() == 0x2000);

  set_self(0x3000);
  python.before_read = [&](Address address) {
    if (address == python.pivot()) set_self(0x4000);
  };
  CHECK(read() == "outer:11 middle:22 inner:33 ");
  CHECK(self() != 0x3000);
}

TEST_CASE_METHOD(Fixture,
                 "code that is recompiled at the same addresses is noticed") {
  read();
  python.recompile(middle_code, "MIDDLE");
  CHECK(reader.read(Motion::kMoving) == 1);
  CHECK(read() == "outer:11 MIDDLE:22 inner:33 ");
}

TEST_CASE_METHOD(Fixture,
                 "settled code is checked after a held thread is let go") {
  const auto settle = [this] {
    for (int i = 0; i < 20; ++i) read();
  };
  settle();
  CHECK(read(Motion::kPaused) == "outer:11 middle:22 inner:33 ");
  CHECK(reader.confirm() == 3);
  CHECK_FALSE(reader.stack().unsettled);

  // Whether it changed before the stop or after, it is too late to know.
  python.recompile(middle_code, "MIDDLE");
  reader.read(Motion::kPaused);
  reader.confirm();
  CHECK(shown() == "outer:11 unsettled");

  settle();
  python.recompile(middle_code, "Middle");
  CHECK(read(Motion::kPaused) == "outer:11 Middle:22 inner:33 ");
}

TEST_CASE_METHOD(Fixture,
                 "a caller that moves on during the read loses its callees") {
  read();
  python.before_read = [&](Address address) {
    if (address != python.pivot()) return;
    python.put(middle, layout.frame_instruction,
               middle_code + layout.code_size + 10);
    python.put(middle, layout.frame_lasti, 6);
  };
  CHECK(read() == "outer:11 middle:22 unsettled");
}

TEST_CASE_METHOD(Fixture, "a change after many equal reads is seen") {
  for (int i = GENERATE(20, 31, 32); i > 0; --i) read();
  python.put(middle, layout.frame_instruction,
             middle_code + layout.code_size + 10);
  python.put(middle, layout.frame_lasti, release.since.minor == 10 ? 5 : 10);
  CHECK(read() == "outer:11 middle:25 inner:33 ");
}

TEST_CASE_METHOD(Fixture, "a cycle or a wild pointer costs the sample") {
  python.put(
      outer, layout.frame_previous,
      GENERATE_COPY(Address{0}, Address{1}) == 0 ? inner : Address{0xDEAD0000});
  CHECK(read() == "unsettled");
}

TEST_CASE_METHOD(Fixture, "a thread state that was reused has no frames") {
  python.put(python.thread.address, layout.thread_serial, std::uint64_t{2});
  CHECK(read().empty());
}

TEST_CASE_METHOD(Fixture,
                 "a stack past the limit keeps its inner frames, and says so") {
  for (std::size_t i = 0; i < kMaxDepth; ++i) python.call(middle_code, 4);
  reader.read(Motion::kMoving);
  CHECK(reader.stack().truncated);
  CHECK(reader.stack().frames.size() == kMaxDepth);
  CHECK(reader.stack().frames.front().line == 24);
}

TEST_CASE("line tables of each generation") {
  using namespace std::string_literals;
  const LineTable lnotab("\x04\x01\x00\x7F\x00\x01\x06\xFE"s, 10, 9);
  CHECK(std::array{lnotab.line_at(3), lnotab.line_at(4), lnotab.line_at(10)} ==
        std::array{10, 139, 137});

  const LineTable ranges("\x04\x01\x02\x80\x06\xFF"s, 10, 10);
  CHECK(std::array{ranges.line_at(3), ranges.line_at(4), ranges.line_at(6),
                   ranges.line_at(12)} == std::array{11, 0, 10, 0});

  // Two units on the first line, one with no line, and one 100 lines back.
  const LineTable locations("\x81\x00\xF8\xE8\x49\x03"s, 200, 11);
  CHECK(std::array{locations.line_at(3), locations.line_at(4),
                   locations.line_at(6)} == std::array{200, 0, 100});
}

TEST_CASE(
    "versions are read from the banner, and unknown ones have no layout") {
  using namespace std::string_literals;
  const auto found = Version::find_in(
      "3.5 x\0003.9.18 | packaged by someone | (main, Jan 1) \n[GCC 12.2.0]\0"s);
  REQUIRE(found);
  CHECK(found->text() == "3.9.18");
  CHECK_FALSE(Version::find_in("needs 3.9.18 (or later)"));

  CHECK(find_layout(Version::from_hex(0x030C63F0)) != nullptr);
  CHECK(find_layout(Version::from_hex(0x030F00C1)) != nullptr);
  CHECK(find_layout(Version::from_hex(0x030F00A3)) == nullptr);
  CHECK(find_layout(Version::from_hex(0x031000F0)) == nullptr);
  CHECK(find_layout(Version::from_hex(0x030710F0)) == nullptr);
}

}  // namespace gpuprof::cpython
