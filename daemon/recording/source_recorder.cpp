#include "daemon/recording/source_recorder.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/frameworks/source/loops.h"

namespace gpuprof::recording {
namespace {

constexpr std::uint32_t kContextLines = 3;
constexpr int kLongestLoop = 2000;  // In lines.
constexpr std::size_t kLongestLine = 240;
constexpr std::size_t kLineOverhead = 8;
// Of a capture's distinct lines. Past half of it, lines come without context.
constexpr std::size_t kMaxLineBytes = 1 << 20;
constexpr std::size_t kMaxFilesOfProcess = 4096;
constexpr std::size_t kMaxUnwrittenLines = 16384;  // Of a file that hangs.
constexpr Nanos kReadTimeout = 20 * kMillisecond;
constexpr Nanos kLastReadTimeout = kSecond;

// Returns whether it was not yet set.
bool set_once(std::vector<bool>& flags, std::size_t index) {
  if (flags.size() <= index) flags.resize(index + 1);
  if (flags[index]) return false;
  flags[index] = true;
  return true;
}

// As "<string>" and "<lambda>".
bool is_placeholder(std::string_view name) {
  return name.empty() || name.starts_with('<');
}

std::string shortened(std::string_view line) {
  if (line.size() <= kLongestLine) return std::string(line);
  std::size_t end = kLongestLine;
  while ((line[end] & 0xC0) == 0x80) --end;  // Not within a character.
  return std::string(line.substr(0, end)) + "...";
}

}  // namespace

void SourceRecorder::add_process(
    std::uint32_t process,
    std::shared_ptr<const symbols::SourceOrigin> origin) {
  Process& state = processes_[process];
  state.origin = std::move(origin);
  // An agent's events can come before this.
  for (const auto& [path, file] : state.files) {
    reader_.request(process, state.origin, path);
  }
}

void SourceRecorder::end_process(std::uint32_t process) {
  processes_[process].ended = true;
}

void SourceRecorder::note_stack(std::uint32_t process, capture::StackId stack) {
  processes_[process].new_stacks.push_back(stack);
}

void SourceRecorder::forget_ids() {
  tables_ = {};
  for (auto& [id, process] : processes_) {
    process.seen_stacks.clear();
    process.seen_frames.clear();
    for (auto& [path, file] : process.files) file.written_digest.reset();
  }
  for (auto& [key, lines] : lines_) lines.written.clear();
}

void SourceRecorder::note_stacks_in(const v1::Chunk& chunk) {
  for (const v1::Events& events : chunk.events()) {
    std::vector<capture::StackId>& stacks =
        processes_[events.process()].new_stacks;
    stacks.insert(stacks.end(), events.stack().begin(), events.stack().end());
  }
  for (const v1::Task& task : chunk.tasks()) {
    note_stack(task.process(), task.stack());
  }
  for (const v1::Snapshot& snapshot : chunk.snapshots()) {
    for (const v1::Snapshot::Segment& segment : snapshot.segments()) {
      for (const v1::Snapshot::Block& block : segment.blocks()) {
        note_stack(snapshot.process(), block.stack());
      }
    }
  }
}

// These two return whether they have asked for a file.
bool SourceRecorder::follow_new_stacks(std::uint32_t id, Process& process) {
  bool has_asked = false;
  for (capture::StackId stack : std::exchange(process.new_stacks, {})) {
    for (; stack != capture::kEmptyStack && tables_.has_stack(stack) &&
           set_once(process.seen_stacks, stack);
         stack = tables_.stack(stack).caller) {
      const capture::FrameId frame = tables_.stack(stack).frame;
      if (set_once(process.seen_frames, frame)) {
        has_asked |= note_frame(id, process, tables_.frame(frame));
      }
    }
  }
  return has_asked;
}

bool SourceRecorder::note_frame(std::uint32_t id, Process& process,
                                const v1::Frame& frame) {
  const std::string& path = tables_.string(frame.file());
  if (frame.kind() != v1::Frame::PYTHON || is_placeholder(path)) return false;
  const bool is_new = !process.files.contains(path);
  if (is_new && process.files.size() == kMaxFilesOfProcess) return false;
  File& file = process.files[path];
  if (file.is_read || file.unwritten.size() < kMaxUnwrittenLines) {
    file.unwritten.push_back(
        {tables_.string(frame.name()), frame.function_line(), frame.line()});
  }
  if (!is_new || !process.origin) return false;
  reader_.request(id, process.origin, path);
  return true;
}

void SourceRecorder::write_line(const symbols::SourceFile& text,
                                std::uint32_t number, bool is_context,
                                Lines& lines, v1::Source& record) {
  if (number == 0 || number > text.line_count()) return;
  const bool is_new = !lines.ever_written.contains(number);
  if (is_new ? bytes_ >= kMaxLineBytes / (is_context ? 2 : 1)
             : is_context || lines.written.contains(number)) {
    return;
  }
  std::string line = shortened(text.line(number));
  if (is_new) bytes_ += kLineOverhead + line.size();
  lines.ever_written.insert(number);
  lines.written.insert(number);
  record.add_line(number);
  record.add_text(std::move(line));
}

void SourceRecorder::write_loops(const symbols::SourceFile& text,
                                 std::uint32_t number, Lines& lines,
                                 v1::Source& record) {
  if (!lines.written.contains(number) ||
      !lines.with_loops.insert(number).second) {
    return;
  }
  const auto at = static_cast<int>(number);
  const frameworks::LineReader read =
      [&](int line) -> std::optional<std::string_view> {
    if (line < 1 || std::cmp_greater(line, text.line_count()) ||
        std::abs(line - at) > kLongestLoop) {
      return std::nullopt;
    }
    return text.line(line);
  };
  for (const auto& header : frameworks::enclosing_loops(read, at).headers) {
    if (!lines.loops.insert(header.line).second) continue;
    record.add_loop_first_line(header.line);
    record.add_loop_last_line(frameworks::end_of_block(read, header.line));
  }
}

void SourceRecorder::write_file(std::uint32_t process, const std::string& path,
                                File& file, Records& records) {
  // Times cannot show every change: a folder may have been renamed, or the code
  // may have come from another host in a pickle. A function that has moved does
  // show it. One that the text lacks was generated, and costs only its own
  // line.
  std::erase_if(file.unwritten, [&file](const Reference& reference) {
    if (!file.text) return file.is_read;
    if (is_placeholder(reference.function) || reference.function_line == 0 ||
        file.text->defines_at(reference.function, reference.function_line)) {
      return false;
    }
    if (file.text->defines(reference.function)) file.text.reset();
    return true;
  });

  const TextKey key(path, file.text ? file.text->digest() : 0);
  if (std::exchange(file.written_digest, key.second) != key.second) {
    records[key].add_processes(process);
  }
  if (!file.is_read) return;
  const std::vector<Reference> references = std::exchange(file.unwritten, {});
  if (!file.text || (bytes_ >= kMaxLineBytes && !lines_.contains(key))) return;
  Lines& lines = lines_[key];
  for (const Reference& reference : references) {
    const std::uint32_t line = reference.line;
    if (line == 0 || line > file.text->line_count()) continue;
    for (std::uint32_t number = line - std::min(line, kContextLines);
         number <= line + kContextLines; ++number) {
      write_line(*file.text, number, number != line, lines, records[key]);
    }
    write_loops(*file.text, line, lines, records[key]);
  }
}

void SourceRecorder::complete(v1::Chunk& chunk) {
  if (chunk.reset()) forget_ids();
  if (!tables_.extend(chunk)) return;
  note_stacks_in(chunk);
  bool has_asked = false;
  for (auto& [id, process] : processes_) {
    has_asked |= follow_new_stacks(id, process);
  }
  const Nanos timeout = chunk.has_end() ? kLastReadTimeout
                        : has_asked     ? kReadTimeout
                                        : 0;
  for (auto& [id, path, text] : reader_.take_results(timeout)) {
    File& file = processes_.at(id).files.at(path);
    file.is_read = true;
    file.text = std::move(text);
  }

  Records records;
  for (auto& [id, process] : processes_) {
    for (auto& [path, file] : process.files) {
      if (!file.unwritten.empty()) write_file(id, path, file, records);
    }
  }
  for (auto& [key, record] : records) {
    if (record.ByteSizeLong() == 0) continue;
    record.set_path(valid_utf8(key.first));
    record.set_digest(key.second);
    *chunk.add_sources() = std::move(record);
  }
  std::erase_if(processes_, [](const auto& entry) {
    const Process& process = entry.second;
    const auto is_read = [](const auto& file) { return file.second.is_read; };
    return process.ended &&
           (!process.origin || std::ranges::all_of(process.files, is_read));
  });
}

}  // namespace gpuprof::recording
