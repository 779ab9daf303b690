#include "cli/print/stack_dump.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/print/words.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

void print_frames(const analysis::StackTree& stacks, analysis::StackId stack,
                  Output& output) {
  while (stack != analysis::kEmptyStack) {
    const analysis::FrameId frame = stacks.top_id(stack);
    std::size_t repeats = 0;
    for (; stack != analysis::kEmptyStack && stacks.top_id(stack) == frame;
         stack = stacks.caller(stack)) {
      ++repeats;
    }
    output.print("    {}{}\n", describe(stacks.frame(frame)),
                 repeats > 1 ? fmt::format(", {} times", repeats) : "");
  }
}

void print_tasks(const analysis::View& view, Output& output) {
  constexpr std::size_t kNamesListed = 8;
  std::map<std::pair<std::size_t, analysis::StackId>, std::vector<std::string>>
      groups;
  for (const analysis::Task& task : view.tasks()) {
    groups[{task.process, task.stack}].push_back(printable(task.name));
  }
  for (auto& [key, names] : groups) {
    const std::size_t count = names.size();
    if (count > kNamesListed) {
      names.resize(kNamesListed);
      names.emplace_back("...");
    }
    output.print("\n{} of process {}: {}\n", counted(count, "suspended task"),
                 view.profile().processes[key.first].pid,
                 fmt::join(names, ", "));
    print_frames(view.stacks(), key.second, output);
  }
}

}  // namespace

std::vector<StackGroup> merge_equal_stacks(const analysis::View& view) {
  std::vector<analysis::Sample> samples = view.samples();
  std::ranges::sort(samples, {}, [&](const analysis::Sample& sample) {
    const int pid = view.process_of(*sample.thread).pid;
    return std::tuple(pid, sample.thread->tid != pid, sample.thread->tid);
  });
  std::vector<StackGroup> groups;
  std::map<std::pair<analysis::StackId, const analysis::State*>, std::size_t>
      indices;
  for (const analysis::Sample& sample : samples) {
    const auto [entry, added] =
        indices.try_emplace({sample.stack, sample.state}, groups.size());
    if (added) groups.push_back({sample.stack, sample.state, {}});
    groups[entry->second].threads.push_back(sample.thread);
  }
  return groups;
}

void print_dump(const analysis::View& view, Output& output) {
  const std::vector<analysis::Process>& processes = view.profile().processes;
  for (const analysis::Process& process : processes) {
    output.print("{}\n", describe(process));
  }
  for (const StackGroup& group : merge_equal_stacks(view)) {
    output.write("\n");
    for (const analysis::Thread* thread : group.threads) {
      output.print(
          "{}{}: {}\n", describe(*thread),
          processes.size() > 1
              ? fmt::format(" of process {}", view.process_of(*thread).pid)
              : "",
          describe(*group.state));
    }
    print_frames(view.stacks(), group.stack, output);
  }
  print_tasks(view, output);
}

}  // namespace gpuprof::cli
