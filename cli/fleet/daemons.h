#pragma once

#include <deque>
#include <optional>

#include "cli/client/client.h"
#include "cli/fleet/fleet_options.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

// The daemons that a command talks to: the local one, or a fleet's. A failure
// of the local one is thrown. In a fleet it is recorded, and the others go on.
class Daemons {
 public:
  struct Daemon {
    std::string label;  // Empty for the local daemon.
    std::unique_ptr<Client> client = nullptr;
    std::optional<Error> failure = {};
    bool has_no_target = false;  // That is its only failure.
    v1::ClockOffset clock = {};
    std::uint64_t instance = 0;  // Reveals one daemon under two names.
  };

  // In a fleet, this reaches each host and reads its clock once.
  Daemons(const DaemonOptions& local, const FleetOptions& fleet);
  Daemons(const Daemons&) = delete;
  Daemons& operator=(const Daemons&) = delete;
  ~Daemons();

  bool is_fleet() const { return !options_.hosts.empty(); }
  const FleetOptions& options() const { return options_; }
  std::deque<Daemon>& all() { return all_; }

  // Calls `action` for all that have not failed, at once, and waits for them.
  void for_each(const std::function<void(Daemon&)>& action);

  // Reads each clock until its offset is known as well as it can be.
  void refine_clocks();

  // Hosts that failed alike share a notice.
  std::vector<v1::Notice> failures() const;
  std::optional<v1::Notice> clock_warning() const;
  bool any_succeeded() const;

 private:
  void connect();

  FleetOptions options_;
  std::deque<Daemon> all_;
};

// For when no host gave anything.
Error as_one_error(const std::vector<v1::Notice>& failures);

}  // namespace gpuprof::cli
