#include "lib/report/words/ranks.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {

namespace {

std::string_view call_text(const analysis::CallName& call) {
  using frameworks::WaitAction;
  switch (call.action) {
    case WaitAction::kSomeCollective:
      return "a collective";
    case WaitAction::kGradientReduction:
      return "gradient reduction";
    case WaitAction::kGpuSync:
      return "GPU synchronization";
    case WaitAction::kGpuCopy:
      return "GPU copy";
    case WaitAction::kGpuLaunch:
      return "GPU launch";
    case WaitAction::kNamedCall:
      break;
  }
  return call.function;
}

}  // namespace

std::string ranks_text(std::vector<int> numbers) {
  constexpr std::size_t kRunsListed = 8;
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  std::vector<std::string> runs;
  for (auto first = numbers.begin(); first != numbers.end();) {
    if (runs.size() == kRunsListed) {
      return fmt::format("ranks {} and {} more", fmt::join(runs, ","),
                         numbers.end() - first);
    }
    auto last = first;
    while (last + 1 != numbers.end() && last[1] - 1 == *last) ++last;
    runs.push_back(first == last ? std::to_string(*first)
                                 : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return fmt::format("rank{} {}", numbers.size() == 1 ? "" : "s",
                     fmt::join(runs, ","));
}

std::string_view doing_text(const analysis::Position& position) {
  using Kind = analysis::Position::Kind;
  switch (position.kind) {
    case Kind::kWaitingCall:
      return call_text(position.call);
    case Kind::kProbablyGpu:
      return "probably the GPU";
    case Kind::kStopped:
      return "stopped";
    case Kind::kEnded:
      return "main program ended";
    case Kind::kGone:
      return "exited";
    case Kind::kCause:
      return phrase_of(position.cause);
    case Kind::kLock:
      return "lock";
    case Kind::kSleep:
      return "sleep";
    case Kind::kBlocked:
      return position.syscall.empty() ? "blocked" : position.syscall;
    case Kind::kRunning:
      return "running";
    case Kind::kUnknown:
      break;
  }
  return "";
}

std::string position_text(const analysis::Position& position) {
  const profile::Frame* place = position.place;
  const std::string_view doing = doing_text(position);
  if (place == nullptr) return std::string(doing);
  return place->kind == profile::Frame::Kind::kPython
             ? fmt::format("{} at {}:{}", doing, base_name(place->file),
                           place->line)
             : fmt::format("{} in {}", doing, place->name);
}

std::string position_text(const analysis::RanksAt& group) {
  return ranks_text(group.ranks) + ": " + position_text(group.position);
}

std::string positions_text(std::span<const analysis::RanksAt> groups) {
  constexpr std::size_t kListed = 4;
  std::vector<std::string> parts;
  for (const analysis::RanksAt& group :
       groups.first(std::min(groups.size(), kListed))) {
    parts.push_back(position_text(group));
  }
  if (groups.size() > kListed) {
    parts.push_back(fmt::format("{} more elsewhere", groups.size() - kListed));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace gpuprof::report
