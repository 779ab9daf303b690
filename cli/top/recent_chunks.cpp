#include "cli/top/recent_chunks.h"

#include <algorithm>
#include <set>
#include <utility>

#include "lib/base/error.h"
#include "lib/capture/chunk_builder.h"
#include "lib/capture/samples.h"

namespace gpuprof::top {
namespace {

// Past this the window shrinks, so that an update takes less than a second.
constexpr std::size_t kMaxEntries = 400'000;
constexpr std::size_t kMaxNotices = 20;

std::size_t entries_of(const v1::Chunk& chunk) {
  std::size_t entries = capture::entries_of(chunk.samples());
  for (const v1::Events& events : chunk.events()) entries += events.type_size();
  return entries;
}

}  // namespace

void RecentChunks::append(std::string_view bytes) {
  reader_.append(bytes);
  for (v1::Chunk chunk; reader_.next(chunk);) add(std::exchange(chunk, {}));
}

void RecentChunks::add(v1::Chunk chunk) {
  ++chunks_seen_;
  if (chunk.reset()) {
    tables_ = std::make_shared<capture::Tables>();
    info_ = chunk.info();
  }
  if (!tables_->extend(chunk)) {
    throw Error(ErrorCode::kFailed,
                "internal error: a chunk with an unknown id passed the reader");
  }
  for (const v1::Process& process : chunk.processes()) {
    processes_[process.id()] = process;
  }
  for (const v1::Thread& thread : chunk.threads()) {
    threads_[thread.id()] = thread;
    last_seen_[thread.id()] = chunk.sequence();
  }
  for (const std::uint32_t thread : chunk.samples().thread()) {
    last_seen_[thread] = chunk.sequence();
  }
  for (const v1::Device& device : chunk.devices()) {
    devices_[{device.process(), device.ordinal()}] = device;
  }
  for (const v1::Notice& notice : chunk.notices()) add_notice(notice);

  const Nanos end = chunk.end_ns();
  entries_ += entries_of(chunk);
  kept_.push_back({std::move(chunk), tables_});
  while (kept_.size() > 1 && (entries_ > kMaxEntries ||
                              end - kept_[1].chunk.begin_ns() >= length_)) {
    entries_ -= entries_of(kept_.front().chunk);
    kept_.pop_front();
  }
  forget_ended_threads();
}

void RecentChunks::add_notice(const v1::Notice& notice) {
  a_target_failed_ = a_target_failed_ || notice.target_failed();
  if (std::ranges::count(notices_, notice.text(), &profile::Notice::text) > 0) {
    return;
  }
  if (notices_.size() == kMaxNotices) notices_.pop_front();
  notices_.push_back({notice.text(), notice.fix(), notice.target_failed()});
}

// Every chunk names every living thread. A process goes with its last thread.
void RecentChunks::forget_ended_threads() {
  std::set<std::uint32_t> ended;
  std::erase_if(last_seen_, [&](const auto& seen) {
    if (seen.second >= kept_.front().chunk.sequence()) return false;
    if (const auto thread = threads_.extract(seen.first)) {
      ended.insert(thread.mapped().process());
    }
    return true;
  });
  for (const auto& [id, thread] : threads_) ended.erase(thread.process());
  for (const std::uint32_t process : ended) processes_.erase(process);
  std::erase_if(devices_, [&ended](const auto& device) {
    return ended.contains(device.second.process());
  });
}

std::vector<v1::Chunk> RecentChunks::window() const {
  if (kept_.empty()) return {};
  capture::ChunkBuilder builder(info_, kept_.front().chunk.begin_ns());
  v1::Chunk& copy = builder.chunk();
  for (const auto& entry : processes_) *copy.add_processes() = entry.second;
  for (const auto& entry : threads_) *copy.add_threads() = entry.second;
  for (const auto& entry : devices_) *copy.add_devices() = entry.second;

  std::vector<v1::Chunk> chunks;
  chunks.reserve(kept_.size());
  capture::StackTranslator translator;
  for (const auto& [chunk, tables] : kept_) {
    if (chunk.reset()) translator.forget();
    translator.copy_columns(*tables, chunk, builder);
    *copy.mutable_losses() = chunk.losses();
    *copy.mutable_readings() = chunk.readings();
    chunks.push_back(builder.finish_unencoded(chunk.end_ns()));
  }
  return chunks;
}

}  // namespace gpuprof::top
