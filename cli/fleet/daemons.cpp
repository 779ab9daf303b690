#include "cli/fleet/daemons.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <thread>

#include "cli/fleet/reaching.h"
#include "lib/base/text.h"
#include "lib/capture/format.h"
#include "lib/os/descriptors.h"

namespace gpuprof::cli {
namespace {

constexpr int kMostClockReadings = 12;
constexpr Nanos kGoodEnoughClock = 250 * kMicrosecond;
constexpr Nanos kPoorClock = 10 * kMillisecond;
constexpr std::size_t kHostsListed = 16;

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
void read_clock(Daemons::Member& member) {
  const Nanos wall = now(CLOCK_REALTIME);
  const Nanos before = now();
  const v1::ReadClockResponse answer = member.client->read_clock();
  const Nanos error = (now() - before) / 2 + 1;
  if (answer.format_version() > capture::kFormatVersion) {
    throw Error(
        ErrorCode::kUnsupported,
        fmt::format(
            "gpuprofd is of version {}, whose captures gpuprof {} cannot read",
            answer.version(), GPUPROF_VERSION),
        "use a gpuprof that is as new");
  }
  member.instance = answer.instance();
  if (member.clock.error_ns() != 0 && member.clock.error_ns() <= error) return;
  member.clock.set_offset_ns(
      static_cast<Nanos>(static_cast<std::uint64_t>(wall + error) -
                         answer.clock().monotonic_ns()));
  member.clock.set_error_ns(error);
  member.clock.set_host(member.label);
}

std::string list_of(std::vector<std::string> labels) {
  const std::size_t count = labels.size();
  labels.resize(std::min(count, kHostsListed));
  return fmt::format("{}{}", fmt::join(labels, ", "),
                     count > kHostsListed
                         ? fmt::format(" and {} more", count - kHostsListed)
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
    reach();
  } else {
    members_.push_back({"", std::make_unique<Client>(local)});
  }
}

Daemons::~Daemons() {
  if (!is_fleet()) return;
  try {
    in_parallel(members_, [](Member& member) { member.client.reset(); });
  } catch (const std::system_error&) {
    // With no thread to be had, the rest are closed in turn.
  }
}

void Daemons::reach() {
  const Credentials credentials = read_credentials(options_);
  os::raise_descriptor_limit();
  std::vector<std::pair<Host, std::vector<Member>>> found;
  for (const Host& host : options_.hosts) {
    found.emplace_back(host, std::vector<Member>());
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
  for (auto& [host, members] : found) {
    std::ranges::move(members, std::back_inserter(members_));
  }

  for_each(read_clock);
  std::set<std::uint64_t> instances;
  std::erase_if(members_, [&](const Member& member) {
    return member.instance != 0 && !instances.insert(member.instance).second;
  });
}

void Daemons::for_each(const std::function<void(Member&)>& action) {
  if (!is_fleet()) return action(members_.front());
  in_parallel(members_, [&](Member& member) {
    try {
      if (!member.failure) action(member);
    } catch (const Error& error) {
      member.failure = error;
    } catch (const std::exception& exception) {
      member.failure.emplace(ErrorCode::kFailed, exception.what());
    }
  });
}

void Daemons::refine_clocks() {
  for_each([](Member& member) {
    for (int i = 0; i < kMostClockReadings &&
                    (i == 0 || member.clock.error_ns() > kGoodEnoughClock);
         ++i) {
      read_clock(member);
    }
  });
}

bool Daemons::has_survivor() const {
  return std::ranges::any_of(
      members_, [](const Member& member) { return !member.failure; });
}

std::vector<v1::Notice> Daemons::failures() const {
  const bool any_worked = has_survivor();
  std::map<std::pair<std::string, std::string>, std::vector<std::string>>
      failures;
  for (const Member& member : members_) {
    // A list of hosts is often the whole cluster.
    if (!member.failure ||
        (member.has_no_part && any_worked && !options_.all_have_job)) {
      continue;
    }
    failures[{member.failure->cause(), member.failure->fix()}].push_back(
        member.label);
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

std::optional<v1::Notice> Daemons::doubt_about_clocks() const {
  std::vector<std::string> labels;
  Nanos worst = 0;
  for (const Member& member : members_) {
    if (member.failure || member.clock.error_ns() <= kPoorClock) continue;
    labels.push_back(member.label);
    worst = std::max<Nanos>(worst, member.clock.error_ns());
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
