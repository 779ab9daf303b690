#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "daemon/symbols/source/source_reader.h"
#include "lib/capture/tables.h"

namespace gpuprof::recording {

// Adds to each chunk the lines of source that its Python frames refer to. The
// first time, a line comes with those around it; after a reset, it comes alone.
// It belongs to the recording thread.
class SourceRecorder {
 public:
  // Once for a process. Without it, the capture says that its text is unknown.
  void add_process(std::uint32_t process,
                   std::shared_ptr<const symbols::SourceOrigin> origin);
  // It is forgotten once its last lines have been written.
  void end_process(std::uint32_t process);

  // For samples, whose threads the chunk may not describe.
  void note_stack(std::uint32_t process, capture::StackId stack);

  // To be called with each chunk, when it is otherwise complete. A line whose
  // file is slow to read goes into a later one.
  void complete(v1::Chunk& chunk);

 private:
  struct Reference {
    std::string function;
    std::uint32_t function_line = 0;
    std::uint32_t line = 0;
  };
  struct File {
    bool is_read = false;
    std::shared_ptr<const symbols::SourceFile> text = {};
    std::vector<Reference> unwritten = {};
    // What the capture has said of it since the last reset.
    std::optional<std::uint64_t> written_digest = {};
  };
  struct Process {
    std::shared_ptr<const symbols::SourceOrigin> origin;
    std::map<std::string, File> files;
    bool ended = false;
    // By id, since the last reset.
    std::vector<bool> seen_stacks;
    std::vector<bool> seen_frames;
    std::vector<capture::StackId> new_stacks;
  };
  // Of one text at one path.
  struct Lines {
    std::set<std::uint32_t> ever_written;
    std::set<std::uint32_t> written;     // Since the last reset.
    std::set<std::uint32_t> with_loops;  // Those whose loops have been written.
    std::set<int> loops;                 // By their first lines.
  };
  using TextKey = std::pair<std::string, std::uint64_t>;  // With its digest.
  using Records = std::map<TextKey, v1::Source>;

  void forget_ids();
  void note_stacks_in(const v1::Chunk& chunk);
  bool follow_new_stacks(std::uint32_t id, Process& process);
  bool note_frame(std::uint32_t id, Process& process, const v1::Frame& frame);
  void write_file(std::uint32_t process, const std::string& path, File& file,
                  Records& records);
  void write_line(const symbols::SourceFile& text, std::uint32_t number,
                  bool is_context, Lines& lines, v1::Source& record);
  static void write_loops(const symbols::SourceFile& text, std::uint32_t number,
                          Lines& lines, v1::Source& record);

  symbols::SourceReader reader_;
  capture::Tables tables_;
  std::map<std::uint32_t, Process> processes_;
  std::map<TextKey, Lines> lines_;
  std::size_t bytes_ = 0;  // Of the distinct lines.
};

}  // namespace gpuprof::recording
