#pragma once

#include <deque>
#include <optional>

#include "cli/client/client.h"
#include "cli/fleet/fleet_options.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

// The daemons that a command talks to: this host's, or a fleet's. The failure
// of this host's is thrown. In a fleet, a host that fails drops out alone.
class Daemons {
 public:
  struct Member {
    std::string label;  // Empty for this host's.
    std::unique_ptr<Client> client = nullptr;
    std::optional<Error> failure = {};
    bool has_no_part = false;  // Its failure is only that it has no target.
    v1::ClockOffset clock = {};
    std::uint64_t instance = 0;
  };

  // In a fleet, this reaches each host and reads its clock once.
  Daemons(const DaemonOptions& local, const FleetOptions& fleet);
  Daemons(const Daemons&) = delete;
  Daemons& operator=(const Daemons&) = delete;
  ~Daemons();

  bool is_fleet() const { return !options_.hosts.empty(); }
  const FleetOptions& options() const { return options_; }
  std::deque<Member>& members() { return members_; }

  // Calls `action` for all that have not failed, at once, and waits for them.
  void for_each(const std::function<void(Member&)>& action);

  // Reads each clock until its offset is known as well as it can be.
  void refine_clocks();

  // Hosts that failed alike share a notice.
  std::vector<v1::Notice> failures() const;
  std::optional<v1::Notice> doubt_about_clocks() const;
  bool has_survivor() const;

 private:
  void reach();

  FleetOptions options_;
  std::deque<Member> members_;
};

// For when no host gave anything.
Error as_one_error(const std::vector<v1::Notice>& failures);

}  // namespace gpuprof::cli
