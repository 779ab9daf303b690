// The lines of Python source that captures hold.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace gpuprof::profile {

// By line number, with their indentation. They are not yet printable.
using SourceLines = std::map<int, std::string>;

// The last line of each loop, by its first.
using SourceLoops = std::map<int, int>;

// One path can hold different text for different processes: on another host, in
// another container, or after an edit. So text is looked up by process, which
// is an index in Profile::processes.
class Sources {
 public:
  // Tells one text at a path from another. Zero: the text is unknown.
  using Digest = std::uint64_t;

  // Says that the process runs code of this file, and which text it has there.
  void assign(std::size_t process, std::string_view file, Digest digest);
  void add_line(std::string_view file, Digest digest, int number,
                std::string text);
  void add_loop(std::string_view file, Digest digest, int first, int last);

  // Null if none is known.
  const SourceLoops* loops(std::size_t process, std::string_view file) const;

  // These give null for unknown text, and equal pointers for equal text.
  const SourceLines* lines(std::size_t process, std::string_view file) const;
  // Of all the processes that ran code of the file, if they have the same text.
  const SourceLines* common_lines(std::string_view file) const;
  // The same, among these processes.
  const SourceLines* common_lines(std::span<const std::size_t> processes,
                                  std::string_view file) const;

 private:
  struct File {
    std::map<std::size_t, Digest> by_process;
    std::map<Digest, SourceLines> texts;
    std::map<Digest, SourceLoops> loops;

    const SourceLines* text(Digest digest) const;
  };

  const File* find(std::string_view file) const;
  // Returns false once they would take too much memory.
  bool has_room_for(std::size_t bytes);

  std::map<std::string, File, std::less<>> files_;
  std::size_t bytes_ = 0;
  // Some process's text went unnoted, so no text is known to be common.
  bool is_partial_ = false;
};

}  // namespace gpuprof::profile
