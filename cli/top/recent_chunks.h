// The last seconds of a capture that goes on for any length of time.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "lib/capture/reader.h"
#include "lib/capture/tables.h"
#include "lib/profile/profile.h"

namespace gpuprof::top {

class RecentChunks {
 public:
  explicit RecentChunks(Nanos length) : length_(length) {}

  // Takes the next bytes of one producer's capture, cut anywhere.
  void append(std::string_view bytes);

  std::uint64_t chunks_seen() const { return chunks_seen_; }
  // The latest few, of the whole capture.
  const std::deque<profile::Notice>& notices() const { return notices_; }
  bool a_target_failed() const { return a_target_failed_; }

  // The window as a capture of its own. Its tables have only what the window
  // uses, so that loading it costs no more as the capture ages.
  std::vector<v1::Chunk> window() const;

 private:
  struct Kept {
    v1::Chunk chunk;
    // The strings, frames and stacks since the last reset before it.
    std::shared_ptr<const capture::Tables> tables;
  };

  void add(v1::Chunk chunk);
  void add_notice(const v1::Notice& notice);
  void forget_ended_threads();

  Nanos length_;
  capture::LiveReader reader_;
  std::uint64_t chunks_seen_ = 0;

  std::deque<Kept> kept_;
  std::size_t entries_ = 0;  // The changes and events in `kept_`.
  v1::CaptureInfo info_;
  std::shared_ptr<capture::Tables> tables_;
  std::map<std::uint32_t, v1::Process> processes_;
  std::map<std::uint32_t, v1::Thread> threads_;
  // By thread, the sequence number of the last chunk that named it.
  std::map<std::uint32_t, std::uint64_t> last_seen_;
  // By process and ordinal.
  std::map<std::pair<std::uint32_t, std::uint32_t>, v1::Device> devices_;
  std::deque<profile::Notice> notices_;
  bool a_target_failed_ = false;
};

}  // namespace gpuprof::top
