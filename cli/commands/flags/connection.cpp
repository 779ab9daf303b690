#include "cli/commands/flags/connection.h"

#include <algorithm>

#include "cli/commands/flags/values.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

constexpr const char* kFleetGroup = "Other hosts";

}  // namespace

void ConnectionFlags::declare_local(FlagSet& set) {
  set.option("--socket", "PATH", "The daemon's socket",
             [this](const std::string& text) { local.socket = text; });
  set.flag("--no-daemon", "Sample from this process, even if a daemon runs",
           local.no_daemon)
      .excludes("--socket");
}

void ConnectionFlags::declare_fleet(FlagSet& set,
                                    std::vector<std::string>* job_ids) {
  declare_local(set);
  const auto add_hosts = [this](const std::vector<Host>& hosts) {
    fleet.hosts.insert(fleet.hosts.end(), hosts.begin(), hosts.end());
    drop_repeats(fleet.hosts);
  };
  const auto on_hosts = [add_hosts](const std::string& text) {
    add_hosts(parse_hosts(text));
  };
  const auto on_hostfile = [add_hosts](const std::string& path) {
    add_hosts(read_hostfile(path));
  };
  const auto on_job = [this, add_hosts, job_ids](const std::string& id) {
    const SlurmJob job = find_slurm_job(id);
    add_hosts(job.hosts);
    if (job_ids != nullptr) {
      job_ids->insert(job_ids->end(), job.job_ids.begin(), job.job_ids.end());
    }
    fleet.all_have_job = true;
  };
  for (const Flag flag :
       {set.option("--hosts", "HOSTS",
                   "Such as 'node[01-16]', or a name with many addresses",
                   on_hosts),
        set.option("--hostfile", "FILE", "A host on each line, plain or MPI's",
                   on_hostfile),
        set.option("--slurm-job", "ID",
                   "A job, an array's task or a step, on its nodes", on_job)}) {
    flag.group(kFleetGroup).excludes("--socket").excludes("--no-daemon");
  }
  declare_tcp(set);
}

void ConnectionFlags::declare_tcp(FlagSet& set) {
  const auto on_port = [this](const std::string& text) {
    fleet.port = static_cast<int>(parse_number("--port", text, "", {1, 65535}));
  };
  const auto on_timeout = [this](const std::string& text) {
    fleet.timeout = std::max(kMillisecond, parse_duration("--timeout", text));
  };
  for (const Flag flag :
       {set.option("--ca", "FILE",
                   "The authority's certificate (default: $GPUPROF_CA)",
                   [this](const std::string& path) { fleet.authority = path; }),
        set.option(
            "--cert", "FILE", "Yours (default: $GPUPROF_CERT)",
            [this](const std::string& path) { fleet.certificate = path; }),
        set.option("--key", "FILE", "Its key (default: $GPUPROF_KEY)",
                   [this](const std::string& path) { fleet.key = path; }),
        set.option("--port", "PORT", "Of hosts that name none (default: 1779)",
                   on_port),
        set.option("--timeout", "TIME",
                   "How long a host may take to answer (default: 5s)",
                   on_timeout)}) {
    flag.group(kFleetGroup);
  }
}

int report_failures(const Daemons& daemons) {
  const std::vector<v1::Notice> failures = daemons.failures();
  if (!daemons.any_succeeded()) throw as_one_error(failures);
  for (const v1::Notice& failure : failures) {
    report::print_warnings({{failure.text(), failure.fix()}});
  }
  return failures.empty() ? kDone : kPartial;
}

}  // namespace gpuprof::cli
