#include "lib/report/text/stack_dump.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "lib/analysis/ranks/merged_stacks.h"
#include "lib/base/text.h"
#include "lib/profile/family.h"
#include "lib/report/text/diagnosis.h"
#include "lib/report/words/locals/variables.h"
#include "lib/report/words/ranks.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Diagnosis;
using analysis::View;
using profile::Process;
using profile::Thread;

// With more ranks than this, processes are counted rather than listed, and only
// so many stacks are shown.
constexpr std::size_t kFewRanks = 8;
constexpr std::size_t kMaxStacks = 12;
constexpr std::size_t kMaxLines = 8;

void print_scope(const profile::Scope& scope, Output& output) {
  std::optional<bool> in_arguments;
  for (const profile::Variable& variable : scope.variables) {
    if (std::exchange(in_arguments, variable.is_argument) !=
        variable.is_argument) {
      output.print("        {}:\n",
                   variable.is_argument ? "Arguments" : "Locals");
    }
    output.print("            {} = {}\n", printable(variable.name),
                 value_text(variable));
  }
  if (scope.incomplete) {
    output.print("        [{}variables were not read]\n",
                 scope.variables.empty() ? "its " : "more ");
  }
}

void print_frames(const profile::StackTree& stacks, profile::StackId stack,
                  const profile::Locals* locals, const DumpOptions& options,
                  Output& output) {
  const std::vector<profile::FrameId> frames = stacks.frames(stack);
  std::vector<const profile::Scope*> scopes(frames.size());
  if (locals != nullptr) scopes = scopes_of(*locals, stacks, frames);
  for (std::size_t left = frames.size(); left > 0;) {
    const std::size_t index = --left;
    while (left > 0 && frames[left - 1] == frames[index] &&
           scopes[index] == nullptr) {
      --left;
    }
    const profile::Frame& frame = stacks.frame(frames[index]);
    output.print(
        "    {}{}\n",
        options.full_paths && frame.kind == profile::Frame::Kind::kPython
            ? describe_python(frame, frame.file)
            : describe(frame),
        left < index ? fmt::format(", {} times", index - left + 1) : "");
    if (scopes[index] != nullptr) print_scope(*scopes[index], output);
  }
  if (locals != nullptr && locals->incomplete) {
    output.print("    [{}variables were not read]\n",
                 locals->scopes.empty() ? "its " : "the outer frames' ");
  }
}

std::size_t ranks_in_view(const View& view, const Diagnosis& diagnosis) {
  std::size_t count = 0;
  for (const analysis::Job& job : diagnosis.jobs) {
    count += std::ranges::count_if(job.ranks, [&](const analysis::Rank& rank) {
      return view.is_selected(view.profile().processes[rank.process]);
    });
  }
  return count;
}

void print_at_most(const std::vector<std::string>& lines, Output& output) {
  for (const std::string& line :
       std::span(lines).first(std::min(lines.size(), kMaxLines))) {
    output.print("{}\n", line);
  }
  if (lines.size() > kMaxLines) {
    output.print("and {} more\n", lines.size() - kMaxLines);
  }
}

void print_tasks(const View& view, bool merges_processes,
                 const DumpOptions& options, Output& output) {
  std::map<std::tuple<std::size_t, bool, profile::StackId, profile::Locals>,
           std::vector<const profile::Task*>>
      groups;
  for (const profile::Task& task : view.tasks()) {
    groups[{merges_processes ? 0 : task.process, task.is_greenlet, task.stack,
            task.locals}]
        .push_back(&task);
  }
  std::size_t printed = 0;
  for (const auto& [key, tasks] : groups) {
    if (merges_processes && printed++ == kMaxStacks) {
      return output.write("\nFor the other tasks, see --json.\n");
    }
    std::vector<std::string> names;
    std::set<std::size_t> owners;
    for (const profile::Task* task : tasks) {
      owners.insert(task->process);
      if (names.size() > kMaxLines) continue;
      names.push_back(names.size() < kMaxLines ? printable(task->name) : "...");
    }
    const profile::Task& first = *tasks.front();
    output.print(
        "\n{} of {}: {}\n",
        counted(tasks.size(),
                first.is_greenlet ? "parked greenlet" : "suspended task"),
        owners.size() > 1
            ? counted(owners.size(), "process", "processes")
            : fmt::format("process {}",
                          view.profile().processes[*owners.begin()].pid),
        fmt::join(names, ", "));
    print_frames(view.stacks(), first.stack, &first.locals, options, output);
  }
}

void print_process_counts(const View& view, Output& output) {
  std::map<std::pair<std::string, std::string>, std::vector<const Process*>>
      kinds;
  for (const Process& process : view.profile().processes) {
    kinds[{process.job, process.role}].push_back(&process);
  }
  std::vector<std::string> lines;
  for (const auto& [kind, processes] : kinds) {
    std::set<std::size_t> hosts;
    for (const Process* process : processes) hosts.insert(process->capture);
    lines.push_back(processes.size() == 1
                        ? describe(*processes.front())
                        : fmt::format("{} processes on {}, such as {}",
                                      processes.size(),
                                      counted(hosts.size(), "host"),
                                      describe(*processes.front())));
  }
  print_at_most(lines, output);
}

std::string thread_text(const View& view, const Thread& thread) {
  const Process& process = view.process_of(thread);
  if (view.profile().processes.size() == 1) return describe(thread);
  return fmt::format(
      "{} of process {}{}{}", describe(thread), process.pid,
      process.is_remote ? " on " + printable(process.host) : "",
      process.rank ? fmt::format(" (rank {})", *process.rank) : "");
}

// One line for the threads that have one name in processes of one kind.
void print_merged_heading(const View& view, const analysis::StackGroup& group,
                          Output& output) {
  std::map<std::pair<std::string, std::string>, std::vector<const Thread*>>
      pools;
  for (const Thread* thread : group.threads) {
    const Process& process = view.process_of(*thread);
    pools[{is_helper(process) ? process.role : "",
           analysis::pool_name(*thread)}]
        .push_back(thread);
  }
  std::vector<std::string> lines;
  for (const auto& [key, threads] : pools) {
    const std::vector<int> ranks = ranks_of(view, threads);
    const std::string who =
        threads.size() == 1
            ? thread_text(view, *threads.front())
            : fmt::format("{} threads \"{}\"{}{}", threads.size(),
                          printable(key.second),
                          key.first.empty() ? "" : " of " + key.first + "s",
                          ranks.empty() ? "" : " of " + ranks_text(ranks));
    lines.push_back(who + ": " + describe(*group.state));
  }
  print_at_most(lines, output);
}

enum class Interest { kBlamed, kLeading, kOdd, kOfRank, kOther };

// Prints where the ranks are and which threads differ, and returns how much
// each thread matters.
std::vector<Interest> print_comparison(
    const View& view, const Diagnosis& diagnosis,
    std::span<const analysis::StackGroup> groups, Output& output) {
  const auto& threads = view.profile().threads;
  std::vector<Interest> interests(threads.size(), Interest::kOther);
  for (const analysis::Job& job : diagnosis.jobs) {
    if (job.ranks.size() < 2) continue;
    std::vector<std::string> lines;
    for (const analysis::RanksAt& group : group_by_position(job)) {
      lines.push_back(printable(position_text(group)));
    }
    output.write("\n");
    print_at_most(lines, output);

    lines.clear();
    std::set<std::pair<int, std::string>> odd;
    for (const analysis::OddThread& one :
         analysis::odd_threads(view, groups, job)) {
      lines.push_back(fmt::format("Thread \"{}\" differs on {}: it is {} {}",
                                  printable(one.name), ranks_text(one.ranks),
                                  one.is_in_frame ? "in" : "not in",
                                  describe(*one.frame)));
      for (const int rank : one.ranks) odd.emplace(rank, one.name);
    }
    print_at_most(lines, output);

    std::map<std::size_t, int> numbers;
    for (const analysis::Rank& rank : job.ranks) {
      numbers[rank.process] = rank.number;
    }
    for (std::size_t i = 0; i < threads.size(); ++i) {
      const auto number = numbers.find(threads[i].process);
      if (number == numbers.end()) continue;
      interests[i] =
          odd.contains({number->second, analysis::pool_name(threads[i])})
              ? Interest::kOdd
              : Interest::kOfRank;
    }
    for (const analysis::Rank& rank : job.ranks) {
      interests[rank.thread] =
          rank.is_blamed ? Interest::kBlamed : Interest::kLeading;
    }
  }
  return interests;
}

// What matters most comes first. Returns how many stacks it left out.
std::size_t print_by_interest(const View& view, const Diagnosis& diagnosis,
                              Interest least, std::size_t most,
                              const DumpOptions& options, Output& output) {
  const std::vector<analysis::StackGroup> groups =
      analysis::merge_equal_stacks(view);
  const std::vector<Interest> interests =
      print_comparison(view, diagnosis, groups, output);
  std::vector<std::pair<Interest, const analysis::StackGroup*>> order;
  for (const analysis::StackGroup& group : groups) {
    Interest interest = Interest::kOther;
    for (const Thread* thread : group.threads) {
      interest =
          std::min(interest, interests[thread - view.profile().threads.data()]);
    }
    if (interest <= least) order.emplace_back(interest, &group);
  }
  std::ranges::stable_sort(order, {}, [](const auto& entry) {
    return std::pair(entry.first, -std::ssize(entry.second->threads));
  });
  order.resize(std::min(order.size(), most));
  for (const auto& [interest, group] : order) {
    output.write("\n");
    print_merged_heading(view, *group, output);
    print_frames(view.stacks(), group->stack, group->locals, options, output);
  }
  return groups.size() - order.size();
}

}  // namespace

void print_dump(const View& view, const DumpOptions& options, Output& output) {
  const Diagnosis diagnosis = diagnose_dump(view);
  const std::size_t ranks = ranks_in_view(view, diagnosis);
  const bool is_large = ranks > kFewRanks;
  if (is_large) {
    print_process_counts(view, output);
  } else {
    for (const Process& process : view.profile().processes) {
      if (view.is_selected(process)) output.print("{}\n", describe(process));
    }
  }
  print_findings(view, diagnosis, output);
  print_withheld(diagnosis, 1, output);
  if (ranks < 2) {
    for (const analysis::StackGroup& group :
         analysis::merge_equal_stacks(view)) {
      output.write("\n");
      for (const Thread* thread : group.threads) {
        output.print("{}: {}\n", thread_text(view, *thread),
                     describe(*group.state));
      }
      print_frames(view.stacks(), group.stack, group.locals, options, output);
    }
  } else if (const std::size_t left = print_by_interest(
                 view, diagnosis, Interest::kOther,
                 is_large ? kMaxStacks : SIZE_MAX, options, output)) {
    output.print("\nand {}; --json has them all.\n",
                 counted(left, "more stack"));
  }
  print_tasks(view, is_large, options, output);
}

void print_standstill(const View& view, const Diagnosis& diagnosis,
                      Output& output) {
  if (const std::size_t left = print_by_interest(
          view, diagnosis, Interest::kOdd, kMaxStacks / 2, {}, output)) {
    output.print("\nand {}; see `gpuprof report --by stack`.\n",
                 counted(left, "more stack"));
  }
}

}  // namespace gpuprof::report
