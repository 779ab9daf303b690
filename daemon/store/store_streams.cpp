// Writing and reading a stored capture. The bytes move without the store's
// lock, so that one large capture does not hold up the others.
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "daemon/store/last_chunk.h"
#include "daemon/store/store.h"
#include "lib/base/text.h"

namespace gpuprof::store {
namespace {

// A client that has stopped reading holds this much memory.
constexpr std::uint64_t kMaxPiece = 128 << 10;

// Every record stays in memory, so a client must not choose its size.
v1::Targets abridged(const v1::Targets& targets) {
  constexpr int kMaxListedPids = 128;
  constexpr int kMaxJobs = 8;
  constexpr std::size_t kLongestJob = 128;
  v1::Targets kept;
  kept.set_all(targets.all());
  kept.set_no_subprocesses(targets.no_subprocesses());
  kept.set_starting(targets.starting());
  kept.set_limit(targets.limit());
  for (int i = 0; i < std::min(targets.pids_size(), kMaxListedPids); ++i) {
    kept.add_pids(targets.pids(i));
  }
  for (int i = 0; i < std::min(targets.job_ids_size(), kMaxJobs); ++i) {
    kept.add_job_ids(valid_utf8(targets.job_ids(i).substr(0, kLongestJob)));
  }
  return kept;
}

}  // namespace

Store::Writer::Writer(Store& store, const std::string& id, uid_t owner,
                      const v1::Targets& targets)
    : store_(store), entry_(std::make_shared<Entry>()) {
  v1::StoredCapture& record = entry_->record;
  record.set_id(id);
  record.set_uid(owner);
  record.set_state(v1::StoredCapture::RUNNING);
  *record.mutable_targets() = abridged(targets);

  const std::lock_guard lock(store_.mutex_);
  record.set_created_ns(now(CLOCK_REALTIME));
  store_.entries_.push_back(entry_);
  try {
    // Nothing is removed yet: the targets may turn out not to exist.
    const Eviction eviction = store_.plan_room_for(*entry_);
    if (eviction.refusal) throw Error(*eviction.refusal);
    file_ = store_.directory_.create(record);
  } catch (...) {
    store_.entries_.pop_back();
    throw;
  }
}

Store::Writer::~Writer() {
  const std::lock_guard lock(store_.mutex_);
  if (entry_->is_running() && !entry_->removal) {
    store_.drop(entry_, "did not start");
  }
}

void Store::Writer::append(std::string_view bytes) {
  const std::optional<Error> refusal = make_room(bytes.size());
  if (!refusal) return write(bytes);
  if (const std::string end = closing_chunk(bytes, *refusal); !end.empty()) {
    write(end);
    const std::lock_guard lock(store_.mutex_);
    entry_->hit_quota = true;
  }
  throw Error(*refusal);
}

void Store::Writer::append_whole(std::string_view file) {
  if (const std::optional<Error> refusal = make_room(file.size())) {
    throw Error(*refusal);
  }
  write(file);
}

std::optional<Error> Store::Writer::make_room(std::size_t bytes) {
  const std::lock_guard lock(store_.mutex_);
  if (entry_->removal) throw Error(*entry_->removal);
  entry_->writing = bytes;
  Eviction eviction = store_.plan_room_for(*entry_);
  if (eviction.refusal) entry_->writing = 0;
  for (const std::string& id : eviction.ids) {
    store_.drop(store_.find(0, id), "was removed to make room");
  }
  return std::move(eviction.refusal);
}

void Store::Writer::write(std::string_view bytes) {
  // Only this thread changes it.
  const std::uint64_t size = entry_->record.bytes();
  if (!os::write_all(file_.get(), bytes)) {
    const Error error = store_.directory_.write_error();
    // Half a chunk is of no use, and readers never saw it.
    std::ignore = ::ftruncate(file_.get(), static_cast<off_t>(size));
    throw Error(error);
  }
  last_written_ = bytes;
  const std::lock_guard lock(store_.mutex_);
  entry_->record.set_bytes(size + bytes.size());
  entry_->writing = 0;
  store_.changed_.notify_all();
}

void Store::Writer::finish(std::optional<Error> failure) {
  const std::optional<std::string> cause =
      failure ? failure->cause() : failure_in(last_written_);
  file_ = {};

  const std::lock_guard lock(store_.mutex_);
  if (entry_->removal) return;
  v1::StoredCapture& record = entry_->record;
  record.set_state(cause && !entry_->hit_quota ? v1::StoredCapture::CUT_SHORT
                                               : v1::StoredCapture::DONE);
  if (cause) record.set_failure(valid_utf8(*cause));
  if (!entry_->hit_quota) entry_->failure = std::move(failure);
  entry_->writing = 0;
  entry_->ended = now(CLOCK_REALTIME);
  store_.directory_.write_outcome(record);
  spdlog::info("capture {} of uid {} ended with {}{}", record.id(),
               record.uid(), bytes_text(record.bytes()),
               cause ? ": " + printable(*cause) : "");
  store_.changed_.notify_all();
  store_.expiry_changed_.notify_one();
}

Store::Reader::Reader(Store& store, uid_t user, const std::string& id,
                      std::uint64_t offset)
    : store_(store), offset_(offset) {
  const std::lock_guard lock(store_.mutex_);
  entry_ = store_.find(user, id);
  if (!entry_) throw no_such_capture();
  if (offset > entry_->record.bytes()) {
    throw Error(ErrorCode::kUsage,
                fmt::format("offset {} is past the {} bytes of capture {}",
                            offset, entry_->record.bytes(), id),
                "fetch it from the start");
  }
  file_ = store_.directory_.open(entry_->record.id());
  ++entry_->readers;
}

Store::Reader::~Reader() {
  const std::lock_guard lock(store_.mutex_);
  --entry_->readers;
}

std::optional<std::string> Store::Reader::take(Nanos timeout) {
  std::unique_lock lock(store_.mutex_);
  store_.changed_.wait_for(lock, std::chrono::nanoseconds(timeout), [this] {
    return offset_ < entry_->record.bytes() || !entry_->is_running() ||
           entry_->removal;
  });
  const std::uint64_t left = entry_->record.bytes() - offset_;
  if (left == 0 && !entry_->is_running()) return std::nullopt;

  lock.unlock();
  std::string bytes(std::min(left, kMaxPiece), '\0');
  const ssize_t size = ::pread(file_.get(), bytes.data(), bytes.size(),
                               static_cast<off_t>(offset_));
  const int cause = errno;
  lock.lock();

  // Removal empties the file, perhaps during the read.
  if (entry_->removal) throw Error(*entry_->removal);
  if (size != std::ssize(bytes)) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot read capture {}: {}", entry_->record.id(),
                            size < 0 ? errno_text(cause) : "its file was cut"),
                "check the disk of gpuprofd's state directory");
  }
  offset_ += bytes.size();
  return bytes;
}

}  // namespace gpuprof::store
