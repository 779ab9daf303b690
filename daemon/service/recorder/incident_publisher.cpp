#include "daemon/service/recorder/incident_publisher.h"

#include <spdlog/spdlog.h>

#include "lib/base/text.h"
#include "lib/report/incidents/incident.h"

namespace gpuprof::service {

using Change = incidents::IncidentKeeper::Change;

void IncidentPublisher::configure(Settings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::move(settings);
}

void IncidentPublisher::announce(const v1::Incident& incident, Change change) {
  if (change == Change::kGrown) return;
  // What the job chose comes last, where it can neither hide nor fake the rest.
  spdlog::warn("incident {} of uid {}{}: {}{}", incident.id(), incident.uid(),
               change == Change::kJoined ? " is now" : "",
               report::incident_title(incident),
               incident.findings().empty()
                   ? ""
                   : ": " + printable(incident.findings(0).cause()));
  const std::lock_guard lock(mutex_);
  if (change == Change::kNew && !settings_.recorder.on_incident.empty()) {
    notifier_.notify(incident, settings_.recorder.on_incident,
                     settings_.symbolizer.user);
  }
}

void IncidentPublisher::publish(const v1::Incident& incident,
                                std::string_view capture, Change change) {
  try {
    store_.keep_incident(incident, capture, change == Change::kNew);
  } catch (const Error&) {
    announce(incident, change);
    throw;
  }
  announce(incident, change);
}

}  // namespace gpuprof::service
