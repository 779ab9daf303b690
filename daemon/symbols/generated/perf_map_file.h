#pragma once

#include <sys/types.h>

#include <future>
#include <memory>
#include <string>
#include <string_view>

#include "daemon/symbols/generated/perf_map.h"
#include "daemon/symbols/generated/perf_map_origin.h"

namespace gpuprof::symbols {

// Follows one process's /tmp/perf-PID.map as it grows. A file system may hang
// for ever, so a detached thread, "perf-map", does the reading. The object
// itself belongs to one thread.
class PerfMapFile {
 public:
  explicit PerfMapFile(std::shared_ptr<const PerfMapOrigin> origin)
      : origin_(std::move(origin)) {}

  // Makes the next name_at() look for new lines first.
  void expect_changes() { is_current_ = false; }

  // Empty if the file has none. The view lasts until the next call.
  std::string_view name_at(Address address);

 private:
  // How far the file has been read. Inode zero stands for no file.
  struct Position {
    ino_t inode = 0;
    off_t offset = 0;
  };
  struct Piece {
    Position start;
    std::string bytes = {};
    bool is_last = true;
  };

  static Piece read_piece(const PerfMapOrigin& origin, Position position);
  void start_reading();
  void catch_up();

  std::shared_ptr<const PerfMapOrigin> origin_;
  PerfMap map_;
  Position position_;
  std::future<Piece> reading_;
  Nanos next_search_ = 0;
  bool is_current_ = false;
  bool is_behind_ = false;  // Lines that we lack may replace any that we have.
};

}  // namespace gpuprof::symbols
