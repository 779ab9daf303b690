#include "daemon/store/rings/ring_writer.h"

#include <spdlog/spdlog.h>

#include "lib/base/text.h"
#include "lib/os/proc/process.h"

namespace gpuprof::store {
namespace {

constexpr Nanos kRetryPeriod = 2 * kSecond;
// A stretch goes as a whole, so none may be a large part of the quota.
constexpr std::uint64_t kMinStretchesInQuota = 16;

}  // namespace

void RingWriter::end_stretch() {
  if (stretch_) rings_.end(*std::exchange(stretch_, std::nullopt));
}

void RingWriter::begin_stretch(const v1::Chunk& chunk) {
  end_stretch();
  ring::Index index = job_;
  index.set_boot(this_boot());
  index.set_begin_ns(chunk.begin_ns());
  index.set_realtime_offset_ns(chunk.clock().realtime_ns() -
                               chunk.clock().monotonic_ns());
  earlier_start_ticks_ = std::exchange(start_ticks_, {});
  jobs_.clear();
  stretch_bytes_ = 0;
  stretch_ = rings_.begin(index);
  if (!stretch_) note_failure();
}

ring::Index RingWriter::news_in(const v1::Chunk& chunk) {
  ring::Index news;
  for (const v1::Process& record : chunk.processes()) {
    if (!record.job().empty() && jobs_.insert(record.job()).second) {
      news.add_jobs(record.job());
    }
    const auto [entry, added] = start_ticks_.try_emplace(record.id());
    if (!added) continue;
    if (const auto known = earlier_start_ticks_.find(record.id());
        known != earlier_start_ticks_.end()) {
      entry->second = known->second;
    } else if (const auto process = os::Process::open(record.pid())) {
      entry->second = process->stat().value_or(os::Stat{}).start_ticks;
    }
    ring::Index::Process& process = *news.add_processes();
    process.set_pid(record.pid());
    process.set_start_ticks(entry->second);
  }
  return news;
}

void RingWriter::note_failure() {
  if (!std::exchange(failed_, now())) {
    spdlog::warn(
        "recorder: ring {} loses its samples until it can be written: {}",
        job_.ring(), errno_text(errno));
  }
  end_stretch();
}

ring::Index RingWriter::append(const v1::Chunk& chunk,
                               std::string_view encoded) {
  if (chunk.reset()) begin_stretch(chunk);
  ring::Index news = news_in(chunk);
  if (!stretch_) return news;
  stretch_bytes_ += encoded.size();
  if (!rings_.append(*stretch_, encoded, news)) {
    note_failure();
  } else if (std::exchange(failed_, std::nullopt)) {
    spdlog::info("recorder: ring {} is written again", job_.ring());
  }
  return news;
}

bool RingWriter::wants_reset() {
  return failed_ ? now() - *failed_ >= kRetryPeriod
                 : stretch_bytes_ > rings_.quota() / kMinStretchesInQuota;
}

}  // namespace gpuprof::store
