// The recorder's files. A job's ring is a series of stretches. Each begins with
// a reset, and so is a capture that needs none before it: NAME.gpuprof, with
// its NAME.index.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "daemon/store/limits.h"
#include "daemon/store/private_directory.h"
#include "proto/ring.pb.h"

namespace gpuprof::store {

// Tells this boot from others, whose clocks and pids mean something else.
const std::string& this_boot();

// All stretches, within their quota and age. Safe from any thread.
class Rings {
 public:
  struct Stretch {
    std::string name;
    ring::Index index;
    std::uint64_t data_bytes = 0;
    std::uint64_t index_bytes = 0;
    bool is_open = false;
    Nanos written = 0;  // When last, if by this daemon.

    // From the index's clock to this boot's.
    Nanos shift() const;
    Nanos age() const { return now() - (index.begin_ns() + shift()); }
    std::uint64_t disk_bytes() const;
  };

  // With what earlier daemons left. The caller must hold the state directory's
  // lock. Throws Error.
  Rings(const std::string& state_directory, RingLimits limits);

  static bool exist_in(const std::string& state_directory);

  void configure(RingLimits limits);
  void expire();
  std::uint64_t quota();
  std::uint64_t disk_bytes();

  // Those that `user` may see, oldest first within a ring.
  std::vector<Stretch> list(uid_t user);
  // Closed if it has expired since.
  os::Fd open(const Stretch& stretch) const;

  // For one writer at a time in each stretch. These fail with errno set, and
  // the stretch then takes no more.
  std::optional<std::string> begin(const ring::Index& index);
  [[nodiscard]] bool append(const std::string& name, std::string_view chunk,
                            const ring::Index& news);
  void end(const std::string& name);

 private:
  using Stretches = std::map<std::string, Stretch>;

  void scan();
  bool write(const std::string& file, std::uint64_t offset,
             std::string_view bytes);
  // These need the lock.
  bool remove_oldest();
  void remove(Stretches::iterator stretch);

  const PrivateDirectory directory_;
  std::mutex mutex_;
  RingLimits limits_;
  Stretches stretches_;
  std::uint64_t disk_bytes_ = 0;
};

}  // namespace gpuprof::store
