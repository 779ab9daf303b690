#include "lib/profile/traces/own_export.h"

#include "lib/base/text.h"
#include "lib/profile/traces/names.h"

namespace gpuprof::profile::traces {
namespace {

// The two parts of "first (second)". Otherwise all of it is the first.
std::pair<std::string_view, std::string_view> split_label(
    std::string_view label, std::size_t open) {
  if (open == label.npos || !label.ends_with(')')) return {label, {}};
  return {label.substr(0, open),
          label.substr(open + 2, label.size() - open - 3)};
}

// From "rank 3, pid 12 on host: command".
void restore_process(ProcessFacts& process) {
  constexpr std::string_view kRank = "rank ";
  const std::string title = std::move(process.name);
  const std::size_t colon = title.find(": ");
  process.name = colon == title.npos ? "" : title.substr(colon + 2);
  if (title.starts_with(kRank)) {
    process.rank = parse_integer<int>(
        title.substr(kRank.size(), title.find(',') - kRank.size()));
  }
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

}  // namespace

bool is_own_category(std::string_view category) {
  return category == "native_function" || category == "marker" ||
         category == "thread_state";
}

Frame own_frame(std::string_view category, std::string_view name) {
  if (category != "native_function") return {.name = std::string(name)};
  const auto [function, library] = split_label(name, name.rfind(" ("));
  return {.kind = Frame::Kind::kNative,
          .name = std::string(function),
          .library = std::string(library)};
}

CallSite own_call_site(std::string_view label) {
  const auto [function, place] = split_label(label, label.find(" ("));
  CallSite site = call_site_of(place);
  site.function = function;
  return site;
}

void restore_own_export(Trace& trace) {
  for (auto& [pid, process] : trace.processes) restore_process(process);

  std::vector<HostThread> threads;
  std::map<std::pair<std::string, std::string>, std::size_t> by_title;
  for (HostThread& track : trace.threads) {
    std::string_view title = track.name;
    remove_suffix(title, ", overlapping");
    const bool is_sampled = remove_suffix(title, ", sampled");
    const auto [entry, added] =
        by_title.try_emplace({track.pid, std::string(title)}, threads.size());
    if (added) {
      const auto [name, tid] = split_label(title, title.rfind(" ("));
      threads.push_back({track.pid, tid.empty() ? track.tid : std::string(tid),
                         std::string(name)});
    }
    HostThread& thread = threads[entry->second];
    thread.is_sampled |= is_sampled;
    thread.events.insert(thread.events.end(), track.events.begin(),
                         track.events.end());
  }
  trace.threads = std::move(threads);
}

}  // namespace gpuprof::profile::traces
