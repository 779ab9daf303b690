// The store's files: ID.gpuprof is a capture, and ID.meta says whose it is and
// how it ended. ID.incident makes it an incident.
#pragma once

#include <string>
#include <vector>

#include "daemon/store/private_directory.h"
#include "lib/base/error.h"
#include "proto/control.pb.h"

namespace gpuprof::store {

std::string new_capture_id();
bool is_capture_id(std::string_view text);

// It never changes after it is made, so any thread may use it.
class StoreDirectory {
 public:
  struct Found {
    v1::StoredCapture record;  // Never RUNNING.
    Nanos last_written;        // Since 1970.
  };

  // Takes the directory for this process alone, or throws Error.
  explicit StoreDirectory(const std::string& state_directory);

  // What earlier daemons left. Anything else that is there is left alone.
  std::vector<Found> scan() const;

  // Each returns the capture's file, or throws Error.
  os::Fd create(const v1::StoredCapture& record) const;
  os::Fd open(const std::string& id) const;

  // Records state, size and failure, in space that create() set aside.
  void write_outcome(const v1::StoredCapture& record) const;

  std::optional<v1::Incident> read_incident(const std::string& id) const;
  // These two throw Error, and then leave what was there.
  void write_incident(const v1::Incident& incident) const;
  // Moves the file of the capture `newer` over that of `id`.
  void replace(const std::string& id, const std::string& newer) const;

  // With `is_open`, the space is freed although descriptors remain.
  void remove(const std::string& id, bool is_open) const;

  // For a write that has just failed.
  Error write_error() const;

 private:
  std::optional<Found> read(const std::string& id) const;

  PrivateDirectory directory_;
  os::Fd lock_;
};

}  // namespace gpuprof::store
