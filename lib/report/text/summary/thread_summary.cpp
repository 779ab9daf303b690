#include "lib/report/text/summary/thread_summary.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "lib/analysis/ranks/merged_stacks.h"
#include "lib/base/text.h"
#include "lib/control/agent_endpoint.h"
#include "lib/frameworks/names.h"
#include "lib/profile/family.h"
#include "lib/report/text/summary/largest.h"
#include "lib/report/text/summary/rank_summary.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Grouping;
using analysis::Sample;
using analysis::View;
using profile::Frame;

struct EqualThreads {
  std::vector<const profile::Thread*> threads;
  std::vector<Sample> samples;
  std::uint64_t active = 0;  // Running, or waiting for the GIL.
  bool is_main = false;
};

std::vector<EqualThreads> single_threads(const View& view) {
  std::map<const profile::Thread*, EqualThreads> by_thread;
  for (const Sample& sample : view.samples()) {
    EqualThreads& one = by_thread[sample.thread];
    if (one.threads.empty()) one.threads = {sample.thread};
    one.samples.push_back(sample);
    const profile::Process& process = view.process_of(*sample.thread);
    // Workers come and go by the dozen, and would crowd out the loop they feed.
    one.is_main = sample.thread->tid == process.pid &&
                  process.role != capture::kDataLoaderWorker;
    const profile::Activity activity = sample.state->activity;
    if (activity != profile::Activity::kBlocked &&
        activity != profile::Activity::kStopped) {
      one.active += sample.value;
    }
  }
  std::vector<EqualThreads> all;
  all.reserve(by_thread.size());
  for (auto& [thread, one] : by_thread) all.push_back(std::move(one));
  return all;
}

// The function in which a thread mostly is. Null if it has no Python frames.
const Frame* usual_function(const View& view, const EqualThreads& one) {
  std::map<const Frame*, std::uint64_t> times;
  for (const Sample& sample : one.samples) {
    const Frame* own = view.stacks().innermost(
        sample.stack, [](const Frame& frame) { return frame.traits.is_own; });
    times[own] += sample.value;
  }
  return analysis::largest(times).first;
}

// Equal threads have the same name but for its numbers, are mostly in the same
// function of the user's, and are of one process or of one's helpers. One that
// never runs, such as a resource tracker's, equals none that does.
std::vector<EqualThreads> merge_equal(const View& view,
                                      std::vector<EqualThreads> singles) {
  using Key = std::tuple<const profile::Process*, bool, bool, bool, std::string,
                         std::string_view, std::string_view>;
  std::map<Key, std::size_t> indices;
  std::vector<EqualThreads> merged;
  for (EqualThreads& one : singles) {
    const profile::Process& process = view.process_of(*one.threads.front());
    const profile::Process* parent = process.role == capture::kRank
                                         ? nullptr
                                         : parent_of(view.profile(), process);
    const Frame* function = usual_function(view, one);
    const auto [index, added] = indices.try_emplace(
        Key{parent != nullptr ? parent : &process, parent != nullptr,
            one.is_main, one.active > 0,
            analysis::pool_name(*one.threads.front()),
            function != nullptr ? std::string_view(function->file) : "",
            function != nullptr ? std::string_view(function->name) : ""},
        merged.size());
    if (added) {
      merged.push_back(std::move(one));
      continue;
    }
    EqualThreads& all = merged[index->second];
    all.threads.push_back(one.threads.front());
    all.samples.insert(all.samples.end(), one.samples.begin(),
                       one.samples.end());
    all.active += one.active;
  }
  return merged;
}

std::size_t process_count(const EqualThreads& equal) {
  std::set<std::size_t> processes;
  for (const profile::Thread* thread : equal.threads) {
    processes.insert(thread->process);
  }
  return processes.size();
}

void print_title(const EqualThreads& equal, Output& output) {
  std::map<profile::State, std::uint64_t> times;
  for (const Sample& sample : equal.samples) {
    times[*sample.state] += sample.value;
  }
  const std::string states = describe(times);
  const std::size_t processes = process_count(equal);
  output.print("  {}{}{}{}\n", describe(*equal.threads.front()),
               equal.threads.size() > 1
                   ? fmt::format(" and {} like it", equal.threads.size() - 1)
                   : "",
               processes > 1 ? fmt::format(", in {} processes", processes) : "",
               states.empty() ? "" : ": " + states);
}

bool has_python(const View& view, const EqualThreads& equal) {
  return std::ranges::any_of(equal.samples, [&](const Sample& sample) {
    return view.stacks().innermost(sample.stack, [](const Frame& frame) {
      return frame.kind == Frame::Kind::kPython;
    });
  });
}

bool is_worth_showing(const View& view, const EqualThreads& one, bool verbose) {
  if (one.is_main || !view.options().threads.empty()) return true;
  const std::string& name = one.threads.front()->name;
  // The line of backward() stands for the autograd threads.
  if (name == control::kAgentThreadName ||
      (!verbose && name.starts_with(frameworks::kAutogradThread))) {
    return false;
  }
  return one.active > sum(one.samples) / (verbose ? 100 : 20);
}

}  // namespace

void add_threads(const View& view, const analysis::Diagnosis& diagnosis,
                 bool verbose, Screen& screen) {
  std::vector<EqualThreads> shown = single_threads(view);
  std::size_t others = shown.size();
  if (others == 0) {
    return screen.add(Importance::kBreakdown, 2,
                      [](Output& output) { output.write("\nNo samples.\n"); });
  }
  const std::vector<bool> is_represented = represented(view, diagnosis);
  std::erase_if(shown, [&](const EqualThreads& one) {
    return is_represented[one.threads.front()->process] ||
           !is_worth_showing(view, one, verbose);
  });
  shown = merge_equal(view, std::move(shown));
  // The busiest threads, and the busiest main thread even if it only waits.
  std::ranges::stable_sort(shown, std::greater(), &EqualThreads::active);
  const auto main = std::ranges::find_if(shown, &EqualThreads::is_main);
  if (main != shown.end()) std::rotate(shown.begin(), main, main + 1);
  shown.resize(std::min<std::size_t>(shown.size(), verbose ? 8 : 3));
  const profile::Thread* leader =
      shown.empty() ? nullptr : shown.front().threads.front();
  std::ranges::stable_sort(shown, {}, [](const EqualThreads& equal) {
    return equal.threads.front()->process;
  });

  const profile::Process* last_process = nullptr;
  for (const EqualThreads& equal : shown) {
    const profile::Process& process = view.process_of(*equal.threads.front());
    const bool is_new_process =
        std::exchange(last_process, &process) != &process;
    const bool leads = equal.threads.front() == leader;
    const bool by_lines = has_python(view, equal);
    const std::size_t rows = verbose || leads ? 5 : 3;
    screen.add(
        leads ? Importance::kBreakdown : Importance::kContext,
        is_new_process ? 4 : 2, [&](Output& output) {
          if (is_new_process) output.print("\n{}\n", describe(process));
          print_title(equal, output);

          print_largest(
              view, equal.samples,
              {by_lines ? "lines" : "functions",
               by_lines ? Grouping::kOwnLine : Grouping::kFunction, rows},
              output);
        });
    if (verbose || leads) {
      screen.add(Importance::kDetail, 1, [&](Output& output) {
        if (by_lines) {
          print_libraries(view, equal.samples, verbose ? rows : 2, output);
        }
      });
      screen.add(Importance::kDetail, 1, [&](Output& output) {
        print_largest_modules(view, equal.threads, verbose ? rows : 2, output);
      });
      screen.add(Importance::kDetail, 1, [&](Output& output) {
        print_largest(view, equal.samples,
                      {"operators", Grouping::kOperator, verbose ? rows : 3},
                      output);
      });
    }
    others -= equal.threads.size();
  }
  if (others == 0 || !verbose) return;
  screen.add(Importance::kDetail, 2, [&](Output& output) {
    output.print(
        "\n{} did less, or nothing; see `gpuprof report --by thread`.\n",
        counted(others, "other thread"));
  });
}

}  // namespace gpuprof::report
