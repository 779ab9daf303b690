#include "daemon/service/recorder/recorded_job.h"

#include <spdlog/spdlog.h>

#include "daemon/sampling/bpf/bpf_support.h"
#include "daemon/service/requests.h"
#include "daemon/store/store_directory.h"
#include "lib/base/text.h"

namespace gpuprof::service {
namespace {

// A job's tables are most of what a stretch takes, so stretches are long.
constexpr Nanos kStretchPeriod = 300 * kSecond;
constexpr int kMinStretchesKept = 8;
constexpr std::size_t kLongestJobLabel = 128;

ring::Index index_of(const JobFinder::Found& found, const std::string& id) {
  ring::Index index;
  index.set_ring(id);
  index.set_uid(found.lineage.front().uid);
  for (const JobFinder::Lineage& ancestor :
       std::span(found.lineage).subspan(1)) {
    ring::Index::Process& process = *index.add_ancestors();
    process.set_pid(ancestor.pid);
    process.set_start_ticks(ancestor.start_ticks);
  }
  for (const std::string& job : found.job.ids()) index.add_job_ids(job);
  index.set_job(valid_utf8(found.job.label()));
  return index;
}

}  // namespace

RecordedJob::RecordedJob(const JobFinder::Found& found,
                         const Settings& settings, store::Rings& rings,
                         bool is_embedded)
    : root_(found.lineage.front()),
      id_(store::new_capture_id()),
      watch_(std::make_shared<incidents::RingWatch>(incidents::RingWatch::Ring{
          id_, root_.uid,
          valid_utf8(found.job.label().substr(0, kLongestJobLabel)), root_.pid,
          found.lineage.size() > 1 ? found.lineage[1].pid : 0})),
      writer_(rings, index_of(found, id_)) {
  session_.emplace(options_for(settings, is_embedded),
                   std::bind_front(&RecordedJob::record, this),
                   [this](const std::optional<Error>& failure) {
                     spdlog::info(
                         "recorder: ring {} has ended{}", id_,
                         failure ? ": " + printable(failure->cause()) : "");
                     watch_->end();
                     has_ended_ = true;
                   });
  // What the job chose comes last, where it can neither hide nor fake the rest.
  const std::string job = found.job.label();
  spdlog::info("recorder: ring {} records pid {} of uid {}{}", id_, root_.pid,
               root_.uid, job.empty() ? "" : ", in job " + printable(job));
}

sampling::Options RecordedJob::options_for(const Settings& settings,
                                           bool is_embedded) {
  sampling::Options options =
      service::options_for(Caller{.uid = root_.uid,
                                  .gid = root_.gid,
                                  .embedded = is_embedded,
                                  .shares_pid_namespace = true});
  options.targets.pids = {root_.pid};
  options.targets.is_wanted = [root = root_, is_embedded](
                                  const os::Process& process,
                                  const os::Status& status) {
    return status.uids[0] == root.uid &&
           (is_embedded ||
            !opts_out(discovery::initial_environment(process))) &&
           (process.pid() != root.pid ||
            process.stat().value_or(os::Stat{}).start_ticks ==
                root.start_ticks);
  };
  options.rate_hz = settings.recorder.rate_hz;
  options.source = true;
  options.agent = false;
  options.progress = true;
  options.max_pause = sampling::why_no_bpf() ? 0.003 : 0.001;
  options.max_cpu = 0.1;
  options.symbolizer = settings.symbolizer_for(root_.uid);
  options.batch_period = kSecond / 2;
  options.chunk_period = options.reading_period = kSecond;
  options.reset_period = std::min(
      kStretchPeriod, settings.recorder.limits.keep / kMinStretchesKept);
  options.wants_reset = [this] { return writer_.wants_reset(); };
  return options;
}

void RecordedJob::record(std::string_view bytes) {
  v1::Chunk chunk;
  // The first is the file's header.
  if (!capture::begins_chunk(bytes) || !decoder_.decode(bytes, chunk)) return;
  const ring::Index news = writer_.append(chunk, bytes);
  watch_->add(chunk, !writer_.is_losing());
  const std::lock_guard lock(mutex_);
  if (chunk.reset()) members_.clear();
  for (const auto& process : news.processes()) {
    members_.emplace(process.pid(), process.start_ticks());
  }
}

bool RecordedJob::covers(const JobFinder::Found& found) {
  const JobFinder::Lineage& process = found.lineage.front();
  if (has_ended_ || process.uid != root_.uid) return false;
  const auto is_root = [this](const JobFinder::Lineage& one) {
    return one.pid == root_.pid && one.start_ticks == root_.start_ticks;
  };
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(found.lineage, is_root) ||
         members_.contains({process.pid, process.start_ticks});
}

}  // namespace gpuprof::service
