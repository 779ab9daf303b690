#include "lib/analysis/ranks/merged_stacks.h"

namespace gpuprof::analysis {
namespace {

// The frames that one pool's threads are in, with their depths; by rank.
using FramesByRank = std::map<int, std::map<FrameId, std::size_t>>;

struct Deviation {
  std::size_t frames = 0;
  // Of the one to name: whether the rank lacks it, its depth, and itself.
  std::tuple<bool, std::size_t, FrameId> first = {true, SIZE_MAX, 0};

  void add(bool lacks, std::size_t depth, FrameId frame) {
    ++frames;
    first = std::min(first, {lacks, depth, frame});
  }
};

std::map<int, Deviation> deviations_of(const FramesByRank& by_rank) {
  std::map<FrameId, std::pair<std::size_t, std::size_t>>
      usual;  // Ranks, depth.
  for (const auto& [rank, frames] : by_rank) {
    for (const auto& [frame, depth] : frames) {
      usual[frame] = {usual[frame].first + 1, depth};
    }
  }
  std::erase_if(usual, [&](const auto& entry) {
    return 2 * entry.second.first <= by_rank.size();
  });
  std::map<int, Deviation> deviations;
  for (const auto& [rank, frames] : by_rank) {
    Deviation& deviation = deviations[rank];
    for (const auto& [frame, depth] : frames) {
      if (!usual.contains(frame)) deviation.add(false, depth, frame);
    }
    for (const auto& [frame, known] : usual) {
      if (!frames.contains(frame)) deviation.add(true, known.second, frame);
    }
  }
  return deviations;
}

void add_odd_ones(const StackTree& stacks, const std::string& name,
                  const FramesByRank& by_rank, std::vector<OddThread>& odd) {
  std::map<int, Deviation> deviations = deviations_of(by_rank);
  std::size_t most = 0;
  for (const auto& [rank, one] : deviations) most = std::max(most, one.frames);
  // In one collective, some ranks wait to send and some to receive.
  std::erase_if(deviations, [&](const auto& entry) {
    return 2 * entry.second.frames <= most;
  });
  if (deviations.size() > std::max<std::size_t>(1, by_rank.size() / 8)) return;
  std::map<std::pair<bool, FrameId>, std::vector<int>> alike;
  for (const auto& [rank, one] : deviations) {
    alike[{std::get<0>(one.first), std::get<2>(one.first)}].push_back(rank);
  }
  for (auto& [key, ranks] : alike) {
    odd.push_back(
        {name, std::move(ranks), &stacks.frame(key.second), !key.first});
  }
}

}  // namespace

std::vector<StackGroup> merge_equal_stacks(const View& view) {
  std::map<const Thread*, const Sample*> largest;
  for (const Sample& sample : view.samples()) {
    if (sample.state == nullptr) continue;
    const Sample*& known = largest[sample.thread];
    if (known == nullptr || sample.value > known->value) known = &sample;
  }
  std::vector<const Sample*> samples;
  samples.reserve(largest.size());
  for (const auto& [thread, sample] : largest) samples.push_back(sample);
  std::ranges::stable_sort(samples, {}, [&](const Sample* sample) {
    const Process& process = view.process_of(*sample->thread);
    return std::tuple(process.capture, process.pid,
                      sample->thread->tid != process.pid, sample->thread->tid);
  });
  std::vector<StackGroup> groups;
  std::map<std::tuple<StackId, const State*, profile::Locals>, std::size_t>
      indices;
  for (const Sample* sample : samples) {
    const profile::Locals* locals = view.profile().locals_of(*sample->thread);
    const auto [entry, added] =
        indices.try_emplace({sample->stack, sample->state,
                             locals == nullptr ? profile::Locals() : *locals},
                            groups.size());
    if (added) groups.push_back({sample->stack, sample->state, {}, locals});
    groups[entry->second].threads.push_back(sample->thread);
  }
  return groups;
}

std::vector<int> ranks_of(const View& view,
                          std::span<const Thread* const> threads) {
  std::set<int> ranks;
  for (const Thread* thread : threads) {
    if (const auto rank = view.process_of(*thread).rank) ranks.insert(*rank);
  }
  return {ranks.begin(), ranks.end()};
}

std::string pool_name(const Thread& thread) {
  std::string name;
  for (const char c : thread.name) {
    const bool is_digit = c >= '0' && c <= '9';
    if (!is_digit || !name.ends_with('#')) name += is_digit ? '#' : c;
  }
  return name;
}

std::vector<OddThread> odd_threads(const View& view,
                                   std::span<const StackGroup> groups,
                                   const Job& job) {
  std::map<std::size_t, const Rank*> ranks;
  for (const Rank& rank : job.ranks) ranks[rank.process] = &rank;
  std::map<std::string, FramesByRank> pools;
  for (const StackGroup& group : groups) {
    const std::vector<FrameId> frames = view.stacks().frames(group.stack);
    for (const Thread* thread : group.threads) {
      const auto rank = ranks.find(thread->process);
      if (rank == ranks.end() ||
          thread == &view.profile().threads[rank->second->thread]) {
        continue;
      }
      auto& known = pools[pool_name(*thread)][rank->second->number];
      for (std::size_t depth = 0; depth < frames.size(); ++depth) {
        known.emplace(frames[depth], depth);
      }
    }
  }
  std::vector<OddThread> odd;
  for (const auto& [name, by_rank] : pools) {
    // Of two, neither is the odd one.
    if (by_rank.size() >= 3) add_odd_ones(view.stacks(), name, by_rank, odd);
  }
  return odd;
}

}  // namespace gpuprof::analysis
