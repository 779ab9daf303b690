#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/store/eviction.h"
#include "daemon/store/store_directory.h"

namespace gpuprof::store {

// The same for another user's capture as for one that never was.
Error no_such_capture();

inline bool may_see(uid_t user, uid_t owner) {
  return user == 0 || user == owner;
}

// The captures in the state directory, within their quotas and age limit. Safe
// from any thread; its own thread, "expiry", removes old ones. An id from a
// client is only ever compared with those that are here. Failures throw Error.
class Store {
 public:
  class Writer;
  class Reader;

  explicit Store(const std::string& state_directory);
  ~Store();

  // Nothing expires before the first call, since the limit is not known yet.
  void configure(const Limits& limits);

  v1::ListCapturesResponse list(uid_t user);
  bool has(uid_t user, const std::string& id);
  void remove(uid_t user, const std::string& id);

  // Stores a capture under the incident's id. Unless it `is_new`, that replaces
  // the earlier one, if the user has not deleted it.
  void keep_incident(const v1::Incident& incident, std::string_view capture,
                     bool is_new);
  // Oldest first.
  std::vector<std::shared_ptr<const v1::Incident>> incidents(uid_t user);

 private:
  struct Entry {
    v1::StoredCapture record;   // Its bytes are those that can be read.
    std::uint64_t writing = 0;  // Bytes on their way, which have room.
    Nanos ended = 0;            // Since 1970.
    std::shared_ptr<const v1::Incident> incident;  // Null for most.
    std::optional<Error> failure;
    std::optional<Error> removal;
    bool hit_quota = false;
    int readers = 0;

    bool is_running() const {
      return record.state() == v1::StoredCapture::RUNNING;
    }
  };

  // These need the lock.
  std::shared_ptr<Entry> find(uid_t user, const std::string& id) const;
  Eviction plan_room_for(const Entry& entry) const;
  void drop(const std::shared_ptr<Entry>& entry, std::string_view why);
  Nanos drop_expired();

  void expire_until_closed();

  const StoreDirectory directory_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable expiry_changed_;
  Limits limits_;
  std::list<std::shared_ptr<Entry>> entries_;  // Oldest first.
  bool closed_ = false;
  std::jthread expiry_;
};

// A new capture. One that is never finished leaves nothing behind. For one
// thread at a time: the recording thread appends, and the keeper finishes.
class Store::Writer {
 public:
  Writer(Store& store, const std::string& id, uid_t owner,
         const v1::Targets& targets);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Takes the file's header or one whole chunk. After it has thrown, the file
  // is complete as far as it goes, and takes no more.
  void append(std::string_view bytes);
  // All of a file, or nothing.
  void append_whole(std::string_view file);
  void finish(std::optional<Error> failure);

 private:
  std::optional<Error> make_room(std::size_t bytes);
  void write(std::string_view bytes);

  Store& store_;
  const std::shared_ptr<Entry> entry_;
  os::Fd file_;
  std::string last_written_;
};

// Follows a stored capture as it grows. It belongs to one gRPC call's thread.
class Store::Reader {
 public:
  Reader(Store& store, uid_t user, const std::string& id, std::uint64_t offset);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  // The next bytes, which may be none if `timeout` passes. Empty at the end.
  std::optional<std::string> take(Nanos timeout);

  // At the end, what kept the capture from being written whole.
  const std::optional<Error>& failure() const { return entry_->failure; }

 private:
  Store& store_;
  std::shared_ptr<Entry> entry_;
  os::Fd file_;
  std::uint64_t offset_;
};

}  // namespace gpuprof::store
