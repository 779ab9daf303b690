#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>

#include "daemon/recording/source_recorder.h"
#include "lib/profile/code/quote.h"

namespace gpuprof {
namespace {

// Records lines of one file, all of whose lines are `width` wide.
class RecordedFile {
 public:
  RecordedFile(int lines, std::size_t width) {
    std::ofstream file(path_);
    for (int i = 0; i < lines; ++i) file << std::string(width, 'x') << '\n';
    file.close();
    auto root = std::make_shared<symbols::SourceRoot>();
    root->directory = os::open_at(AT_FDCWD, "/", O_PATH);
    auto origin = std::make_shared<symbols::SourceOrigin>();
    origin->root = root;
    origin->rights = symbols::FileRights::of_this_thread();
    origin->started = now(CLOCK_REALTIME) + kSecond;
    recorder_.add_process(1, origin);
  }
  RecordedFile(const RecordedFile&) = delete;
  RecordedFile& operator=(const RecordedFile&) = delete;
  ~RecordedFile() { ::unlink(path_.c_str()); }

  // What a chunk with frames at these lines gets.
  v1::Source chunk_with(const std::vector<std::uint32_t>& lines, bool resets) {
    if (resets) builder_.reset();
    for (const std::uint32_t line : lines) {
      v1::Frame frame;
      frame.set_kind(v1::Frame::PYTHON);
      frame.set_file(builder_.string(path_));
      frame.set_line(line);
      recorder_.note_stack(
          1, builder_.stack(capture::kEmptyStack, builder_.frame(frame)));
    }
    builder_.chunk().mutable_end();  // So that it waits for the file.
    recorder_.complete(builder_.chunk());
    const v1::Chunk chunk = builder_.finish_unencoded(0);
    return chunk.sources().empty() ? v1::Source() : chunk.sources(0);
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() /
                      ("source-" + std::to_string(::getpid()));
  capture::ChunkBuilder builder_{{}, 0};
  recording::SourceRecorder recorder_;
};

}  // namespace

TEST_CASE("a line of source is stored once, and again after a reset") {
  RecordedFile file(100, 10);
  CHECK(file.chunk_with({50}, false).line_size() == 7);
  CHECK(file.chunk_with({50}, false).line_size() == 0);
  CHECK(file.chunk_with({51, 4'294'967'295}, false).line_size() == 1);
  const v1::Source again = file.chunk_with({50}, true);
  REQUIRE(again.line_size() == 1);
  CHECK(again.line(0) == 50);
  CHECK(again.processes_size() == 1);
}

TEST_CASE("a capture takes a bounded amount of source") {
  RecordedFile file(15'000, 200);
  std::vector<std::uint32_t> lines;
  for (std::uint32_t line = 1; line < 15'000; line += 2) lines.push_back(line);
  const std::size_t bytes = file.chunk_with(lines, false).ByteSizeLong();
  CHECK(bytes > 900'000);
  CHECK(bytes < 1'100'000);
}

TEST_CASE("a quote is of the process or its workers, and of no other") {
  profile::Profile profile;
  profile.processes.resize(3);
  for (int i = 0; i < 3; ++i) profile.processes[i].pid = 10 + i;
  profile.processes[1].parent_pid = 10;
  profile.processes[1].role = "DataLoader worker";
  const profile::Frame place{
      .kind = profile::Frame::Kind::kPython, .file = "/data.py", .line = 7};
  profile.sources.assign(1, place.file, 5);
  profile.sources.add_line(place.file, 5, 7, "\t  augment()");

  CHECK(quote(profile, profile.processes[0], &place) == "augment()");
  CHECK(quote(profile, profile.processes[2], &place).empty());
  CHECK(profile.sources.common_lines(place.file) != nullptr);

  profile.sources.assign(0, place.file, 0);
  CHECK(quote(profile, profile.processes[0], &place).empty());
  CHECK(quote(profile, profile.processes[1], &place) == "augment()");
  CHECK(profile.sources.common_lines(place.file) == nullptr);
}

}  // namespace gpuprof
