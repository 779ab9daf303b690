#include "daemon/server/monitoring/metrics_text.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "lib/analysis/query/phases.h"
#include "lib/base/text.h"
#include "lib/os/proc/usage.h"

namespace gpuprof::server {
namespace {

using incidents::JobVitals;
using incidents::ProcessVitals;

// A job chooses its id and how many processes it has.
constexpr std::size_t kLongestLabel = 64;
constexpr std::size_t kMaxProcessesOfJob = 16;

constexpr std::array kTriggers = {v1::Alarm::STALL, v1::Alarm::SLOWDOWN,
                                  v1::Alarm::MEMORY, v1::Alarm::DEATH,
                                  v1::Alarm::GPU_ERROR};

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char byte : printable(value.substr(0, kLongestLabel))) {
    if (byte == '\\' || byte == '"') text += '\\';
    text += byte;
  }
  return text + '"';
}

// Prometheus itself sets `job`.
std::string labels_of(const JobVitals& job, int pid) {
  return fmt::format("uid=\"{}\",{},pid=\"{}\"", job.uid,
                     label("job_id", job.job), pid);
}

std::string label_of(v1::Alarm::Trigger trigger) {
  return label("trigger", name_of(profile::to_trigger(trigger)));
}

class Exposition {
 public:
  // A name that ends in _total is a counter's.
  void begin(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  void add(std::string_view labels, auto value) {
    text_ += labels.empty()
                 ? fmt::format("{} {}\n", name_, value)
                 : fmt::format("{}{{{}}} {}\n", name_, labels, value);
  }
  void single(std::string_view name, std::string_view help, auto value) {
    begin(name, help);
    add("", value);
  }
  std::string take() && { return std::move(text_); }

 private:
  std::string_view name_;
  std::string text_;
};

void add_processes(std::span<const JobVitals> jobs, Exposition& out) {
  std::vector<std::pair<std::string, const ProcessVitals*>> all;
  for (const JobVitals& job : jobs) {
    for (const ProcessVitals& process :
         std::span(job.processes)
             .first(std::min(job.processes.size(), kMaxProcessesOfJob))) {
      all.emplace_back(
          fmt::format("{},rank=\"{}\"", labels_of(job, process.pid),
                      process.rank ? std::to_string(*process.rank) : ""),
          &process);
    }
  }
  const auto family = [&](std::string_view name, std::string_view help,
                          auto value_of) {
    out.begin(name, help);
    for (const auto& [labels, process] : all) {
      if (const std::optional value = std::invoke(value_of, *process)) {
        out.add(labels, *value);
      }
    }
  };
  family("gpuprof_steps_total", "Steps of the optimizer.",
         [](const ProcessVitals& one) {
           return one.steps > 0 ? std::optional(one.steps) : std::nullopt;
         });
  family("gpuprof_step_seconds", "The median time of a recent step.",
         [](const ProcessVitals& one) {
           return one.step > 0 ? std::optional(to_seconds(one.step))
                               : std::nullopt;
         });
  out.begin("gpuprof_phase_seconds_total",
            "Sampled time of the thread that trains, or the main one.");
  for (const auto& [labels, process] : all) {
    for (std::size_t i = 0; i < process->phases.size(); ++i) {
      out.add(labels + "," +
                  label("phase",
                        analysis::name_of(static_cast<analysis::Phase>(i))),
              to_seconds(process->phases[i]));
    }
  }
  family("gpuprof_gil_wait_seconds_total",
         "Time in which that thread waited for the GIL.",
         [](const ProcessVitals& one) { return to_seconds(one.gil_wait); });
  family("gpuprof_rank_wait_seconds_total",
         "Time in which a rank waited for other ranks, or for its GPU.",
         [](const ProcessVitals& one) { return to_seconds(one.rank_wait); });
  family("gpuprof_resident_bytes", "Resident memory of the process.",
         &ProcessVitals::rss_bytes);
  family("gpuprof_cgroup_free_bytes", "What the limits of its cgroups leave.",
         &ProcessVitals::cgroup_free_bytes);
  family("gpuprof_gpu_used_bytes", "Used memory of its fullest GPU, by anyone.",
         &ProcessVitals::gpu_used_bytes);
}

void add_jobs(const incidents::IncidentKeeper::Totals& totals,
              Exposition& out) {
  const auto count = [](const auto& map, const auto& key) {
    return map.contains(key) ? map.at(key) : 0;
  };
  out.begin("gpuprof_job_resident_bytes",
            "Resident memory, summed over the job's processes.");
  for (const JobVitals& job : totals.jobs) {
    out.add(labels_of(job, job.pid), job.rss_bytes);
  }
  out.begin("gpuprof_job_incidents_total",
            "Incidents of a job that is being recorded.");
  for (const JobVitals& job : totals.jobs) {
    for (const v1::Alarm::Trigger trigger : kTriggers) {
      out.add(labels_of(job, job.pid) + "," + label_of(trigger),
              count(totals.incidents_of_jobs, std::pair(job.pid, trigger)));
    }
  }
  out.begin("gpuprof_incidents_total", "Incidents of all jobs.");
  for (const v1::Alarm::Trigger trigger : kTriggers) {
    out.add(label_of(trigger), count(totals.incidents, trigger));
  }
}

void add_own_costs(const incidents::RecordingCosts& costs, Exposition& out) {
  const auto seconds = [](timeval time) {
    return to_seconds(time.tv_sec * kSecond + time.tv_usec * kMicrosecond);
  };
  rusage workers{};
  ::getrusage(RUSAGE_CHILDREN, &workers);
  out.single("process_cpu_seconds_total", "CPU time of gpuprofd.",
             to_seconds(now(CLOCK_PROCESS_CPUTIME_ID)));
  out.single("process_resident_memory_bytes", "Resident memory of gpuprofd.",
             os::read_residency(os::Process::self())
                 .value_or(os::Residency{})
                 .rss_bytes);
  out.single("gpuprof_worker_cpu_seconds_total",
             "CPU time of its workers that have ended.",
             seconds(workers.ru_utime) + seconds(workers.ru_stime));
  out.single("gpuprof_recorder_paused_seconds_total",
             "Time for which it held up threads of jobs.",
             to_seconds(costs.paused));
  out.single("gpuprof_recorder_ticks_total", "Rounds of samples.", costs.ticks);
  out.single("gpuprof_recorder_late_ticks_total",
             "Those that came over a period late.", costs.late_ticks);
  out.single("gpuprof_recorder_unsampled_seconds_total",
             "Time of jobs that no sample stands for.",
             to_seconds(costs.unsampled));
  out.single("gpuprof_recorder_unwritten_seconds_total",
             "Time of jobs that the disk did not take.",
             to_seconds(costs.unwritten));
}

}  // namespace

std::string metrics_text(const incidents::IncidentKeeper::Totals& totals,
                         std::uint64_t disk_bytes, OtlpPusher::Counts pushes) {
  Exposition out;
  add_processes(totals.jobs, out);
  add_jobs(totals, out);
  add_own_costs(totals.costs, out);
  out.single("gpuprof_recorder_jobs", "Jobs that are being recorded.",
             totals.jobs.size());
  out.single("gpuprof_recorder_disk_bytes",
             "The size of their rings, and of earlier jobs'.", disk_bytes);
  out.begin("gpuprof_otlp_profiles_total",
            "Profiles of one job and one interval.");
  out.add(label("result", "sent"), pushes.sent);
  out.add(label("result", "lost"), pushes.lost);
  return std::move(out).take();
}

}  // namespace gpuprof::server
