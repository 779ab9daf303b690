// An incident is a stored capture with its findings, and grows as it goes on.
#include "daemon/store/store.h"

namespace gpuprof::store {

void Store::keep_incident(const v1::Incident& incident,
                          std::string_view capture, bool is_new) {
  const std::string& id = incident.id();
  if (!is_new && !has(incident.uid(), id)) return;
  // Under another id at first, so that a full disk leaves the earlier one.
  const std::string written_id = is_new ? id : new_capture_id();
  v1::Targets targets;
  targets.add_pids(incident.alarms(0).pid());
  Writer writer(*this, written_id, incident.uid(), targets);
  writer.append_whole(capture);

  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Entry> written = find(0, written_id);
  const std::shared_ptr<Entry> earlier = find(0, id);
  if (!written || !earlier) return;
  directory_.write_incident(incident);
  if (!is_new) {
    // Whoever is reading the earlier one keeps its file and its entry.
    directory_.replace(id, written_id);
    written->record.set_id(id);
    written->record.set_created_ns(earlier->record.created_ns());
    entries_.remove(written);
    *std::ranges::find(entries_, earlier) = written;
  }
  written->incident = std::make_shared<v1::Incident>(incident);
  written->record.set_state(v1::StoredCapture::DONE);
  written->ended = now(CLOCK_REALTIME);
  directory_.write_outcome(written->record);
  changed_.notify_all();
  expiry_changed_.notify_one();
}

std::vector<std::shared_ptr<const v1::Incident>> Store::incidents(uid_t user) {
  std::vector<std::shared_ptr<const v1::Incident>> visible;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : entries_) {
    if (entry->incident && may_see(user, entry->record.uid())) {
      visible.push_back(entry->incident);
    }
  }
  return visible;
}

}  // namespace gpuprof::store
