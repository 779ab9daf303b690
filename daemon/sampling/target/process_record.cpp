#include "daemon/sampling/target/process_record.h"

#include "daemon/discovery/labels.h"
#include "lib/base/text.h"
#include "lib/capture/roles.h"
#include "lib/control/limits.h"

namespace gpuprof::sampling {

ProcessRecord::ProcessRecord(std::uint32_t id,
                             const discovery::PythonProgram& program,
                             const os::Status& status) {
  record_.set_id(id);
  record_.set_pid(program.process.pid());
  record_.set_namespace_pid(status.namespace_pid);
  record_.set_parent_pid(status.parent);
  record_.set_uid(status.uids[0]);
  record_.set_python_version(program.runtime.version.text());
  std::size_t room = control::kLongestCommand;
  for (const std::string& word : program.process.command()) {
    record_.add_command(valid_utf8(word.substr(0, room)) +
                        (word.size() > room ? "..." : ""));
    if (word.size() >= room) break;
    room -= word.size() + 1;
  }
}

void ProcessRecord::set_labels(const v1::Process& labels) {
  if (labels.variables_size() > 0) record_.clear_variables();
  record_.MergeFrom(labels);
}

void ProcessRecord::note_libraries(const discovery::AgentPresence& agent) {
  record_.set_cuda(agent.uses_cuda());
  record_.set_pytorch(agent.uses_pytorch());
  record_.set_agent(agent.is_ready()   ? "ready"
                    : agent.endpoint() ? "asleep"
                                       : "");
}

void ProcessRecord::note_main_stack(const cpython::Stack& stack) {
  if (const auto role = discovery::role_from_stack(stack); !role.empty()) {
    record_.set_role(std::string(role));
  }
}

void ProcessRecord::report(Descriptions& descriptions) {
  v1::Process record = record_;
  // Under Slurm a launcher has a rank variable too, which numbers the nodes.
  if (record.role() == capture::kLauncher) record.clear_rank();
  if (record.role().empty() && record.has_rank()) {
    record.set_role(std::string(capture::kRank));
  }
  if (record.role().empty() && has_child_with_rank_) {
    record.set_role(std::string(capture::kLauncher));
  }
  if (std::string bytes = record.SerializeAsString(); bytes != reported_) {
    reported_ = std::move(bytes);
    descriptions.processes.push_back(std::move(record));
  }
}

}  // namespace gpuprof::sampling
