// Each command is defined, with its flags, in the file of its name.
#pragma once

#include "cli/commands/parser/parser.h"

namespace gpuprof::cli {

// In live/: these look at running processes, or ask a daemon that does.
Command capture_command();
Command captures_command();
Command dump_command();
Command gputrace_command();
Command incidents_command();
Command ps_command();
Command run_command();
Command snapshot_command();
Command top_command();
Command watch_command();

// In files/: these read captures and traces.
Command diff_command();
Command export_command();
Command report_command();
Command view_command();

// In setup/.
Command agent_path_command();
Command certs_command();
Command doctor_command();

}  // namespace gpuprof::cli
