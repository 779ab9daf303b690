#include "daemon/recording/compile_recorder.h"

#include <algorithm>
#include <limits>

#include "lib/base/text.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/generated_code.h"

namespace gpuprof::recording {
namespace {

// All reading together takes at most one part in this many of a CPU, after an
// advance for the first chunks.
constexpr int kReadingShare = 20;
constexpr Nanos kReadingAdvance = kSecond;
// Reading a process's state again takes less, since it goes on for ever.
constexpr int kRereadingShare = 100;

v1::CompileState::Guard::Kind kind_of(
    frameworks::compile::GuardFailure::Kind kind) {
  using Kind = frameworks::compile::GuardFailure::Kind;
  return kind == Kind::kShape   ? v1::CompileState::Guard::SHAPE
         : kind == Kind::kValue ? v1::CompileState::Guard::VALUE
                                : v1::CompileState::Guard::OTHER;
}

}  // namespace

void CompileRecorder::add_process(std::uint32_t process,
                                  const sampling::Program& program) {
  processes_[process].reader =
      std::make_unique<compile::CompiledProcess>(program);
}

void CompileRecorder::end_process(std::uint32_t process) {
  if (const auto found = processes_.find(process); found != processes_.end()) {
    found->second.ended = true;
  }
}

void CompileRecorder::note_stack(std::uint32_t process,
                                 capture::StackId stack) {
  if (const auto found = processes_.find(process); found != processes_.end()) {
    found->second.new_stacks.push_back(stack);
  }
}

void CompileRecorder::forget_ids() {
  strings_ = frames_ = stacks_ = 0;
  wrapper_files_.clear();
  call_names_.clear();
  generated_files_.clear();
  wrapper_frames_.clear();
  generated_frames_.clear();
  marks_.clear();
  needs_reset_ = false;
  for (auto& [id, process] : processes_) {
    process.generated_frames.clear();
    process.written_state.clear();
  }
}

void CompileRecorder::follow_strings(const v1::Chunk& chunk, int first) {
  for (int i = first; i < chunk.strings_size(); ++i) {
    const std::string& text = chunk.strings(i);
    const capture::StringId string = ++strings_;
    if (text.ends_with(frameworks::compile::kWrapperFile)) {
      wrapper_files_.insert(string);
    } else if (frameworks::is_generated_by_inductor(text)) {
      generated_files_[string] = text;
    } else if (frameworks::compile::runs_graph(text)) {
      call_names_.insert(string);
    }
  }
}

void CompileRecorder::follow_stacks(const v1::Chunk& chunk) {
  if (wrapper_files_.empty() && generated_files_.empty()) return;

  capture::FrameId id = frames_;
  for (const v1::Frame& frame : chunk.frames()) {
    ++id;
    if (frame.kind() != v1::Frame::PYTHON) continue;
    if (wrapper_files_.contains(frame.file())) wrapper_frames_.insert(id);
    if (generated_files_.contains(frame.file()) &&
        call_names_.contains(frame.name())) {
      generated_frames_[id] = {frame.file(), static_cast<int>(frame.line())};
    }
  }
  marks_.resize(stacks_ + 1);
  for (int i = 0; i < chunk.stack_parents_size(); ++i) {
    Marks marks = marks_[chunk.stack_parents(i)];
    const capture::FrameId frame = chunk.stack_frames(i);
    marks.has_wrapper |= wrapper_frames_.contains(frame);
    if (generated_frames_.contains(frame)) marks.generated = frame;
    marks_.push_back(marks);
  }
}

void CompileRecorder::follow_new_stacks(Process& process) {
  for (const capture::StackId stack : std::exchange(process.new_stacks, {})) {
    if (stack >= marks_.size()) continue;
    const Marks& marks = marks_[stack];
    process.runs_compiled |= marks.has_wrapper || marks.generated != 0;
    if (marks.generated != 0 &&
        process.generated_frames.insert(marks.generated).second) {
      process.reader->ask_for(
          generated_files_.at(generated_frames_.at(marks.generated).file));
    }
  }
}

void CompileRecorder::read_processes(bool is_last) {
  paid_until_ = std::max(paid_until_, now() - kReadingShare * kReadingAdvance);
  const auto can_pay = [this] { return paid_until_ < now(); };
  const auto pay_for = [this](auto work) {
    const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
    work();
    const Nanos cost = now(CLOCK_THREAD_CPUTIME_ID) - began;
    paid_until_ += kReadingShare * cost;
    return cost;
  };
  const auto count = std::ranges::count_if(
      processes_, [](const auto& entry) { return entry.second.runs_compiled; });
  for (auto& [id, process] : processes_) {
    if (!process.runs_compiled || process.ended) continue;
    compile::CompiledProcess& reader = *process.reader;
    if (can_pay() && (is_last || now() >= process.next_reading)) {
      const Nanos cost = pay_for([&reader] { reader.read_state(); });
      process.next_reading = now() + kRereadingShare * cost * count;
    }
    while (reader.has_open_questions() && can_pay()) {
      pay_for([&reader] { reader.answer_next(); });
    }
  }
}

capture::FrameId CompileRecorder::frame_of(const compile::SourceLine& line) {
  v1::Frame frame;
  frame.set_kind(v1::Frame::PYTHON);
  frame.set_name(builder_.string(line.function));
  frame.set_file(builder_.string(line.file));
  frame.set_line(std::max(line.line, 0));
  frame.set_function_line(std::max(line.function_line, 0));
  return builder_.frame(frame);
}

void CompileRecorder::write_origins() {
  for (auto& [frame, generated] : generated_frames_) {
    // Processes share frames, so they must not contradict each other.
    const compile::Origin* agreed = nullptr;
    bool is_disputed = false;
    std::vector<std::uint32_t> users;
    for (const auto& [id, process] : processes_) {
      if (!process.generated_frames.contains(frame)) continue;
      users.push_back(id);
      const compile::Origin* origin = process.reader->origin_of(
          generated_files_.at(generated.file), generated.line);
      if (origin == nullptr) continue;
      is_disputed |= agreed != nullptr && *agreed != *origin;
      agreed = origin;
    }
    const bool is_late = std::exchange(generated.is_in_earlier_chunk, true);
    const compile::Origin none;
    const compile::Origin& origin =
        agreed == nullptr || is_disputed ? none : *agreed;
    if (users.empty() || origin == generated.written) continue;
    generated.written = origin;
    needs_reset_ |= is_late;

    v1::GeneratedLine& record = *builder_.chunk().add_generated_lines();
    record.set_frame(frame);
    record.set_fused(origin.is_fused);
    record.set_kernel(valid_utf8(origin.kernel));
    // A stack of them, by which their source text is recorded.
    capture::StackId stack = capture::kEmptyStack;
    for (const compile::SourceLine& line : origin.stack) {
      record.add_origin(frame_of(line));
      stack = builder_.stack(stack, frame_of(line));
    }
    for (const compile::SourceLine& line : origin.fused_with) {
      record.add_fused_with(frame_of(line));
    }
    for (const std::uint32_t id : users) new_stacks_.emplace_back(id, stack);
  }
}

capture::StackId CompileRecorder::stack_of(
    std::uint32_t process, const frameworks::compile::Traceback& traceback) {
  capture::StackId stack = capture::kEmptyStack;
  for (const frameworks::compile::TracedLine& traced : traceback) {
    stack = builder_.stack(
        stack, frame_of({traced.file, traced.function, traced.line}));
  }
  new_stacks_.emplace_back(process, stack);
  return stack;
}

void CompileRecorder::write_state(std::uint32_t id, Process& process) {
  const compile::DynamoState& state = process.reader->state();
  if (state.functions.empty() && state.breaks.empty()) return;
  v1::CompileState record;
  record.set_process(id);
  for (const compile::RecompiledFunction& found : state.functions) {
    const sampling::JobFunction& code = found.function;
    v1::CompileState::Function& function = *record.add_functions();
    function.set_stack(builder_.stack(
        capture::kEmptyStack,
        frame_of({code.file, code.name, code.first_line, code.first_line})));
    new_stacks_.emplace_back(id, function.stack());
    function.set_compiles(std::min<std::uint64_t>(
        found.compiles, std::numeric_limits<std::uint32_t>::max()));
    function.set_compiling(found.is_compiling);
    function.set_hit_limit(found.hit_limit);
    v1::CompileState::Guard& guard = *function.mutable_guard();
    guard.set_kind(kind_of(found.guard.kind));
    guard.set_text(valid_utf8(found.guard.subject));
    guard.set_stack(stack_of(id, found.guard.read_at));
  }
  for (const compile::GraphBreak& found : state.breaks) {
    v1::CompileState::GraphBreak& one = *record.add_breaks();
    one.set_stack(stack_of(id, found.traceback));
    one.set_reason(valid_utf8(found.reason));
    one.set_skips_function(found.skips_function);
  }
  std::string bytes = record.SerializeAsString();
  if (bytes == process.written_state) return;
  process.written_state = std::move(bytes);
  *builder_.chunk().add_compile_states() = std::move(record);
}

CompileRecorder::NewStacks CompileRecorder::complete() {
  const v1::Chunk& chunk = builder_.chunk();
  if (chunk.reset()) forget_ids();
  follow_strings(chunk, 0);
  const int followed = chunk.strings_size();
  follow_stacks(chunk);
  if (!marks_.empty()) {
    for (const v1::Events& events : chunk.events()) {
      for (const capture::StackId stack : events.stack()) {
        note_stack(events.process(), stack);
      }
    }
  }
  for (auto& [id, process] : processes_) follow_new_stacks(process);
  read_processes(chunk.has_end());
  write_origins();
  for (auto& [id, process] : processes_) write_state(id, process);
  std::erase_if(processes_,
                [](const auto& entry) { return entry.second.ended; });

  follow_strings(chunk, followed);
  frames_ += chunk.frames_size();
  stacks_ += chunk.stack_parents_size();
  return std::exchange(new_stacks_, {});
}

}  // namespace gpuprof::recording
