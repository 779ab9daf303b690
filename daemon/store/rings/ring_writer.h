#pragma once

#include <map>
#include <optional>
#include <set>

#include "daemon/store/rings/rings.h"
#include "proto/capture.pb.h"

namespace gpuprof::store {

// Puts one job's chunks into its ring. What cannot be written is lost, and the
// ring goes on from the next reset. It belongs to the job's recording thread.
class RingWriter {
 public:
  // `job` has the fields of an index that hold for the whole ring.
  RingWriter(Rings& rings, ring::Index job)
      : rings_(rings), job_(std::move(job)) {}
  RingWriter(const RingWriter&) = delete;
  RingWriter& operator=(const RingWriter&) = delete;
  ~RingWriter() { end_stretch(); }

  // Returns the processes and jobs that are new to the stretch.
  ring::Index append(const v1::Chunk& chunk, std::string_view encoded);

  // Whether the next chunk should begin a stretch.
  bool wants_reset();
  bool is_losing() const { return !stretch_; }

 private:
  void begin_stretch(const v1::Chunk& chunk);
  void end_stretch();
  ring::Index news_in(const v1::Chunk& chunk);
  void note_failure();

  Rings& rings_;
  const ring::Index job_;
  std::optional<std::string> stretch_;
  std::uint64_t stretch_bytes_ = 0;
  // Of the processes in this stretch and in the one before, by id.
  std::map<std::uint32_t, std::int64_t> start_ticks_;
  std::map<std::uint32_t, std::int64_t> earlier_start_ticks_;
  std::set<std::string> jobs_;
  std::optional<Nanos> failed_;  // When, unless it has written since.
};

}  // namespace gpuprof::store
