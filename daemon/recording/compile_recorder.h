#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "daemon/compile/compiled_process.h"
#include "lib/capture/chunk_builder.h"

namespace gpuprof::recording {

// Adds to each chunk what torch.compile knows about its stacks. It reads only
// the processes whose stacks show compiled code, and stops none of them. It
// belongs to the recording thread.
class CompileRecorder {
 public:
  // By process, stacks that it has added to the tables.
  using NewStacks = std::vector<std::pair<std::uint32_t, capture::StackId>>;

  explicit CompileRecorder(capture::ChunkBuilder& builder)
      : builder_(builder) {}

  void add_process(std::uint32_t process, const sampling::Program& program);
  // It is forgotten once the chunk is complete.
  void end_process(std::uint32_t process);
  // For samples, whose threads the chunk may not describe.
  void note_stack(std::uint32_t process, capture::StackId stack);

  // To be called with each chunk, once it has all of its stacks.
  NewStacks complete();
  // Whether an origin has come after the stacks that it applies to. A reader
  // then uses it only once the tables have started anew.
  bool needs_reset() const { return needs_reset_; }

 private:
  struct Process {
    std::unique_ptr<compile::CompiledProcess> reader;
    std::vector<capture::StackId> new_stacks;
    bool runs_compiled = false;
    bool ended = false;
    Nanos next_reading = 0;
    // These two are since the last reset.
    std::set<capture::FrameId> generated_frames;
    std::string written_state;
  };
  struct GeneratedFrame {
    capture::StringId file = 0;
    int line = 0;
    bool is_in_earlier_chunk = false;
    compile::Origin written = {};
  };
  // What a stack has of compiled code.
  struct Marks {
    bool has_wrapper = false;
    capture::FrameId generated = 0;  // The innermost such frame.
  };

  void forget_ids();
  void follow_strings(const v1::Chunk& chunk, int first);
  void follow_stacks(const v1::Chunk& chunk);
  void follow_new_stacks(Process& process);
  void read_processes(bool is_last);
  void write_origins();
  void write_state(std::uint32_t id, Process& process);
  capture::FrameId frame_of(const compile::SourceLine& line);
  capture::StackId stack_of(std::uint32_t process,
                            const frameworks::compile::Traceback& traceback);

  capture::ChunkBuilder& builder_;
  std::map<std::uint32_t, Process> processes_;
  NewStacks new_stacks_;
  Nanos paid_until_ = 0;
  bool needs_reset_ = false;

  // Of the tables since the last reset: their sizes, and the entries that show
  // compiled code.
  std::uint32_t strings_ = 0;
  std::uint32_t frames_ = 0;
  std::uint32_t stacks_ = 0;
  std::set<capture::StringId> wrapper_files_;
  std::set<capture::StringId> call_names_;
  std::map<capture::StringId, std::string> generated_files_;
  std::set<capture::FrameId> wrapper_frames_;
  std::map<capture::FrameId, GeneratedFrame> generated_frames_;
  std::vector<Marks> marks_;  // By stack. Empty until one has any.
};

}  // namespace gpuprof::recording
