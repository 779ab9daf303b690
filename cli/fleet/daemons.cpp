#include "cli/fleet/daemons.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <thread>

#include "cli/fleet/credentials.h"
#include "cli/fleet/endpoints.h"
#include "lib/base/text.h"
#include "lib/capture/format.h"
#include "lib/os/descriptors.h"

namespace gpuprof::cli {
namespace {

constexpr int kMaxClockReadings = 12;
constexpr Nanos kGoodClockError = 250 * kMicrosecond;
constexpr Nanos kClockErrorToWarnOf = 10 * kMillisecond;
constexpr std::size_t kMaxHostsListed = 16;

// Each call mostly waits for the network, so each has a thread.
template <typename Items, typename Action>
void in_parallel(Items& items, const Action& action) {
  std::vector<std::jthread> threads;
  threads.reserve(items.size());
  for (auto& item : items) {
    threads.emplace_back([&action, &item] { action(item); });
  }
}

// The host read its clock at some moment of the round trip, so the quickest
// trip tells the most.
void read_clock(Daemons::Daemon& daemon) {
  const Nanos wall = now(CLOCK_REALTIME);
  const Nanos before = now();
  const v1::ReadClockResponse answer = daemon.client->read_clock();
  const Nanos error = (now() - before) / 2 + 1;
  if (answer.format_version() > capture::kFormatVersion) {
    throw Error(
        ErrorCode::kUnsupported,
        fmt::format(
            "gpuprofd is of version {}, whose captures gpuprof {} cannot read",
            answer.version(), GPUPROF_VERSION),
        "use a gpuprof that is as new");
  }
  daemon.instance = answer.instance();
  if (daemon.clock.error_ns() != 0 && daemon.clock.error_ns() <= error) return;
  daemon.clock.set_offset_ns(
      static_cast<Nanos>(static_cast<std::uint64_t>(wall + error) -
                         answer.clock().monotonic_ns()));
  daemon.clock.set_error_ns(error);
  daemon.clock.set_host(daemon.label);
}

std::string list_of(std::vector<std::string> labels) {
  const std::size_t count = labels.size();
  labels.resize(std::min(count, kMaxHostsListed));
  return fmt::format("{}{}", fmt::join(labels, ", "),
                     count > kMaxHostsListed
                         ? fmt::format(" and {} more", count - kMaxHostsListed)
                         : "");
}

v1::Notice notice_of(const std::string& text, const std::string& fix,
                     bool target_failed) {
  v1::Notice notice;
  notice.set_text(valid_utf8(text));
  notice.set_fix(valid_utf8(fix));
  notice.set_target_failed(target_failed);
  return notice;
}

}  // namespace

Daemons::Daemons(const DaemonOptions& local, const FleetOptions& fleet)
    : options_(fleet) {
  if (is_fleet()) {
    connect();
  } else {
    all_.push_back({"", std::make_unique<Client>(local)});
  }
}

Daemons::~Daemons() {
  if (!is_fleet()) return;
  try {
    in_parallel(all_, [](Daemon& daemon) { daemon.client.reset(); });
  } catch (const std::system_error&) {
    // No more threads can be started, so the rest are closed one by one.
  }
}

void Daemons::connect() {
  const Credentials credentials = read_credentials(options_);
  os::raise_descriptor_limit();
  std::vector<std::pair<Host, std::vector<Daemon>>> found;
  found.reserve(options_.hosts.size());
  for (const Host& host : options_.hosts) {
    found.emplace_back(host, std::vector<Daemon>());
  }
  in_parallel(found, [&](auto& entry) {
    try {
      for (const Endpoint& endpoint : resolve(entry.first, options_)) {
        entry.second.push_back(
            {endpoint.label,
             std::make_unique<Client>(endpoint.daemon, credentials)});
      }
    } catch (const Error& error) {
      entry.second.push_back({label_of(entry.first), nullptr, error});
    }
  });
  for (auto& [host, daemons] : found) {
    std::ranges::move(daemons, std::back_inserter(all_));
  }

  for_each(read_clock);
  std::set<std::uint64_t> instances;
  std::erase_if(all_, [&](const Daemon& daemon) {
    return daemon.instance != 0 && !instances.insert(daemon.instance).second;
  });
}

void Daemons::for_each(const std::function<void(Daemon&)>& action) {
  if (!is_fleet()) return action(all_.front());
  in_parallel(all_, [&](Daemon& daemon) {
    try {
      if (!daemon.failure) action(daemon);
    } catch (const Error& error) {
      daemon.failure = error;
    } catch (const std::exception& exception) {
      daemon.failure.emplace(ErrorCode::kFailed, exception.what());
    }
  });
}

void Daemons::refine_clocks() {
  for_each([](Daemon& daemon) {
    for (int i = 0; i < kMaxClockReadings &&
                    (i == 0 || daemon.clock.error_ns() > kGoodClockError);
         ++i) {
      read_clock(daemon);
    }
  });
}

bool Daemons::any_succeeded() const {
  return std::ranges::any_of(
      all_, [](const Daemon& daemon) { return !daemon.failure; });
}

std::vector<v1::Notice> Daemons::failures() const {
  const bool any_worked = any_succeeded();
  std::map<std::pair<std::string, std::string>, std::vector<std::string>>
      failures;
  for (const Daemon& daemon : all_) {
    // A list of hosts is often the whole cluster, so a host without a target is
    // no failure.
    if (!daemon.failure ||
        (daemon.has_no_target && any_worked && !options_.all_have_job)) {
      continue;
    }
    failures[{daemon.failure->cause(), daemon.failure->fix()}].push_back(
        daemon.label);
  }
  std::vector<v1::Notice> notices;
  notices.reserve(failures.size());
  for (const auto& [failure, labels] : failures) {
    notices.push_back(
        notice_of(fmt::format("{}: {}", fmt::join(labels, ", "), failure.first),
                  failure.second, true));
  }
  return notices;
}

std::optional<v1::Notice> Daemons::clock_warning() const {
  std::vector<std::string> labels;
  Nanos worst = 0;
  for (const Daemon& daemon : all_) {
    if (daemon.failure || daemon.clock.error_ns() <= kClockErrorToWarnOf) {
      continue;
    }
    labels.push_back(daemon.label);
    worst = std::max<Nanos>(worst, daemon.clock.error_ns());
  }
  if (labels.empty()) return std::nullopt;
  return notice_of(
      fmt::format(
          "{}: times may be off by up to {} ms, since answers were slow",
          list_of(labels), worst / kMillisecond + 1),
      "capture from a machine that is nearer to them, or less busy", false);
}

Error as_one_error(const std::vector<v1::Notice>& failures) {
  std::vector<std::string> causes;
  std::vector<std::string> fixes;
  for (const v1::Notice& failure : failures) {
    causes.push_back(failure.text());
    if (!failure.fix().empty() &&
        std::ranges::count(fixes, failure.fix()) == 0) {
      fixes.push_back(failure.fix());
    }
  }
  return {ErrorCode::kFailed, fmt::format("{}", fmt::join(causes, ". ")),
          fmt::format("{}", fmt::join(fixes, ". "))};
}

}  // namespace gpuprof::cli
