#include "cli/top/recent_chunks.h"

#include <algorithm>
#include <set>

#include "lib/base/bytes.h"
#include "lib/capture/chunk_builder.h"
#include "lib/capture/format.h"

namespace gpuprof::top {
namespace {

// Past this the window shrinks, so that an update takes a part of a second.
constexpr std::size_t kMaxEntries = 400'000;
constexpr std::size_t kMaxNotices = 20;

// The length of the whole chunks, and of any file header, at the beginning.
std::size_t whole_part(std::string_view bytes) {
  constexpr std::size_t kWord = sizeof(std::uint32_t);
  constexpr std::size_t kTag = capture::kChunkTag.size();
  std::size_t length = 0;
  while (bytes.size() >= kTag + kWord) {
    const std::size_t size =
        bytes.starts_with(capture::kMagic)
            ? capture::kMagic.size() + kWord
            : kTag + kWord +
                  load<std::uint32_t>(std::as_bytes(std::span(bytes)).data(),
                                      kTag);
    if (size > bytes.size()) break;
    length += size;
    bytes.remove_prefix(size);
  }
  return length;
}

std::size_t entries_of(const v1::Chunk& chunk) {
  std::size_t entries =
      chunk.samples().thread_size() + chunk.samples().weight_ns_size();
  for (const v1::Events& events : chunk.events()) entries += events.type_size();
  return entries;
}

// Copies what is asked for from a producer's tables into a builder's.
class Translator {
 public:
  Translator(const v1::Chunk& tables, capture::ChunkBuilder& builder)
      : tables_(tables), builder_(builder) {}

  void copy_to_builder(const v1::Chunk& chunk) {
    v1::Chunk& copy = builder_.chunk();
    v1::Samples& samples = *copy.mutable_samples() = chunk.samples();
    for (std::uint32_t& id : *samples.mutable_stack()) id = stack(id);
    for (std::uint32_t& id : *samples.mutable_syscall()) id = string(id);
    for (v1::Events& events : *copy.mutable_events() = chunk.events()) {
      for (std::uint32_t& id : *events.mutable_stack()) id = stack(id);
      for (v1::EventType& type : *events.mutable_types()) {
        type.set_name(string(type.name()));
      }
    }
    *copy.mutable_losses() = chunk.losses();
    *copy.mutable_readings() = chunk.readings();
  }

 private:
  // The tables' entry 0 is implicit.
  static int place(std::uint32_t id) { return static_cast<int>(id) - 1; }

  capture::StringId string(capture::StringId id) {
    return id == 0 ? 0 : builder_.string(tables_.strings(place(id)));
  }

  capture::FrameId frame(capture::FrameId id) {
    const auto [entry, added] = frames_.try_emplace(id);
    if (added && id != 0) {
      v1::Frame copy = tables_.frames(place(id));
      copy.set_name(string(copy.name()));
      copy.set_qualified_name(string(copy.qualified_name()));
      copy.set_file(string(copy.file()));
      copy.set_library(string(copy.library()));
      copy.clear_build_id();
      entry->second = builder_.frame(copy);
    }
    return entry->second;
  }

  capture::StackId stack(capture::StackId id) {
    std::vector<capture::StackId> missing;
    for (; !stacks_.contains(id); id = tables_.stack_parents(place(id))) {
      missing.push_back(id);
    }
    capture::StackId copy = stacks_[id];
    for (auto at = missing.rbegin(); at != missing.rend(); ++at) {
      copy = builder_.stack(copy, frame(tables_.stack_frames(place(*at))));
      stacks_[*at] = copy;
    }
    return copy;
  }

  const v1::Chunk& tables_;
  capture::ChunkBuilder& builder_;
  std::unordered_map<capture::FrameId, capture::FrameId> frames_;
  std::unordered_map<capture::StackId, capture::StackId> stacks_ = {
      {capture::kEmptyStack, capture::kEmptyStack}};
};

}  // namespace

void RecentChunks::append(std::string_view bytes) {
  partial_ += bytes;
  const std::size_t length = whole_part(partial_);
  if (length == 0) return;
  // The reader would take a part of a chunk for damage.
  whole_.clear();
  whole_.str(partial_.substr(0, length));
  partial_.erase(0, length);
  if (!reader_) reader_.emplace(whole_, "what gpuprofd sent");
  for (v1::Chunk chunk; reader_->next(chunk);) add(std::exchange(chunk, {}));
}

void RecentChunks::add(v1::Chunk chunk) {
  ++chunks_seen_;
  if (chunk.reset()) {
    tables_ = std::make_shared<v1::Chunk>();
    *tables_->mutable_info() = chunk.info();
  }
  tables_->mutable_strings()->MergeFrom(chunk.strings());
  tables_->mutable_frames()->MergeFrom(chunk.frames());
  tables_->mutable_stack_parents()->MergeFrom(chunk.stack_parents());
  tables_->mutable_stack_frames()->MergeFrom(chunk.stack_frames());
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
  for (const v1::Notice& notice : chunk.notices()) note(notice);

  const Nanos end = chunk.end_ns();
  entries_ += entries_of(chunk);
  kept_.push_back({std::move(chunk), tables_});
  while (kept_.size() > 1 && (entries_ > kMaxEntries ||
                              end - kept_[1].chunk.begin_ns() >= window_)) {
    entries_ -= entries_of(kept_.front().chunk);
    kept_.pop_front();
  }
  forget_ended_threads();
}

void RecentChunks::note(const v1::Notice& notice) {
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

std::string RecentChunks::as_capture() const {
  std::string bytes = capture::file_header();
  if (kept_.empty()) return bytes;
  capture::ChunkBuilder builder(tables_->info(),
                                kept_.front().chunk.begin_ns());
  v1::Chunk& copy = builder.chunk();
  for (const auto& entry : processes_) *copy.add_processes() = entry.second;
  for (const auto& entry : threads_) *copy.add_threads() = entry.second;
  for (const auto& entry : devices_) *copy.add_devices() = entry.second;

  std::map<const v1::Chunk*, Translator> translators;
  for (const Kept& kept : kept_) {
    translators.try_emplace(kept.tables.get(), *kept.tables, builder)
        .first->second.copy_to_builder(kept.chunk);
    if (&kept == &kept_.back()) {
      copy.mutable_end()->set_reason(v1::End::WINDOW_OVER);
    }
    bytes += builder.finish(kept.chunk.end_ns());
  }
  return bytes;
}

}  // namespace gpuprof::top
