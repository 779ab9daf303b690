#pragma once

#include <mutex>

#include "daemon/incidents/incident_keeper.h"
#include "daemon/incidents/notifier.h"
#include "daemon/service/settings.h"
#include "daemon/store/store.h"

namespace gpuprof::service {

// Where the daemon's incidents go: to the store, the log and `on_incident`. Any
// thread may call it.
class IncidentPublisher {
 public:
  // `store` must outlive it.
  explicit IncidentPublisher(store::Store& store) : store_(store) {}

  void configure(Settings settings);
  // Throws Error if it cannot be stored, but tells of it all the same.
  void publish(const v1::Incident& incident, std::string_view capture,
               incidents::IncidentKeeper::Change change);

 private:
  void announce(const v1::Incident& incident,
                incidents::IncidentKeeper::Change change);

  store::Store& store_;
  std::mutex mutex_;
  Settings settings_;
  incidents::Notifier notifier_;
};

}  // namespace gpuprof::service
