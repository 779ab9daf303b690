#include "lib/analysis/diff/identities.h"

#include <algorithm>
#include <tuple>

#include "lib/analysis/diff/alignment.h"
#include "lib/base/text.h"
#include "lib/frameworks/python_files.h"

namespace gpuprof::diff {
namespace {

using analysis::View;
using profile::Frame;
using profile::StackId;

struct Function {
  Sightings lines;
  std::uint32_t id = 0;
  std::map<int, std::uint32_t> line_ids;
};
// By first line, as for the lambdas of one function.
using Namesakes = std::map<int, Function>;
using File = std::map<std::string, Namesakes>;
using Files = std::map<std::string, File>;

const std::string& name_of(const Frame& frame) {
  return frame.qualified_name.empty() ? frame.name : frame.qualified_name;
}

Function& function_of(const Frame& frame, Files& files) {
  return files[frame.file][name_of(frame)][frame.function_line];
}

// From all threads and events, so that no filter or metric hides evidence.
Files survey(const View& view) {
  // A trace's times are measured, and count like frequent samples.
  constexpr double kTraceTick = 10 * kMicrosecond;
  const profile::StackTree& stacks = view.stacks();
  Series own(stacks.size());
  for (const profile::Cell& cell : view.profile().cells) {
    own[view.shown_stack(cell.stack)] +=
        cell.samples > 0 ? static_cast<double>(cell.samples)
                         : static_cast<double>(cell.time_ns) / kTraceTick;
  }
  for (const profile::EventCell& cell : view.profile().events) {
    own[view.shown_stack(cell.stack)] += static_cast<double>(cell.count);
  }
  for (const profile::MemoryPool& pool : view.profile().pools) {
    for (const profile::MemorySite& site : pool.sites) {
      own[view.shown_stack(site.stack)] +=
          static_cast<double>(std::max<std::uint64_t>(site.allocations, 1));
    }
  }

  Files files;
  std::vector<Sighting*> sightings(stacks.frame_count());
  const auto note = [&](StackId stack, const std::string& callee,
                        double times) {
    if (stack == profile::kEmptyStack || times == 0) return;
    const Frame& frame = stacks.top(stack);
    if (frame.kind != Frame::Kind::kPython) return;
    Sighting*& seen = sightings[stacks.top_id(stack)];
    if (seen == nullptr) seen = &function_of(frame, files).lines[frame.line];
    seen->times += times;
    seen->callees[callee] += times;
  };
  Series below(stacks.size());
  for (auto stack = static_cast<StackId>(stacks.size() - 1); stack > 0;
       --stack) {
    const double times = own[stack] + below[stack];
    note(stack, "", own[stack]);
    note(stacks.caller(stack), name_of(stacks.top(stack)), times);
    below[stacks.caller(stack)] += times;
  }
  return files;
}

std::size_t common_ending(std::string_view a, std::string_view b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first -
         a.rbegin();
}

// Zero unless they have most of their functions in common.
double resemblance(const File& a, const File& b) {
  const auto common = static_cast<double>(std::ranges::count_if(
      a, [&b](const auto& function) { return b.contains(function.first); }));
  const double share =
      common / (static_cast<double>(a.size() + b.size()) - common);
  return share >= 0.5 ? share : 0;
}

// The same path, else the same name in the most similar folder, else one of the
// user's files under a new name.
std::vector<std::pair<File*, File*>> pair_files(Both<Files>& files) {
  constexpr std::size_t kMaxRenamed = 200;
  using Entry = Files::value_type;
  std::vector<std::pair<File*, File*>> pairs;
  Both<std::vector<Entry*>> unpaired;
  for (const std::size_t side : {kBefore, kAfter}) {
    for (Entry& entry : files[side]) {
      const auto same = files[1 - side].find(entry.first);
      if (same == files[1 - side].end()) {
        unpaired[side].push_back(&entry);
      } else if (side == kBefore) {
        pairs.emplace_back(&entry.second, &same->second);
      }
    }
  }
  const auto pair_best = [&](const auto& score_of) {
    std::multimap<double, std::pair<Entry**, Entry**>, std::greater<>> options;
    for (Entry*& a : unpaired[kBefore]) {
      for (Entry*& b : unpaired[kAfter]) {
        const double score = score_of(*a, *b);
        if (score > 0) options.emplace(score, std::pair(&a, &b));
      }
    }
    for (const auto& [score, option] : options) {
      const auto [a, b] = option;
      if (*a == nullptr || *b == nullptr) continue;
      pairs.emplace_back(&(*a)->second, &(*b)->second);
      *a = *b = nullptr;
    }
    for (std::vector<Entry*>& rest : unpaired) {
      std::erase_if(rest, [](const Entry* entry) {
        return entry == nullptr || frameworks::origin_of(entry->first) !=
                                       frameworks::Origin::kProject;
      });
    }
  };
  pair_best([](const Entry& a, const Entry& b) {
    return base_name(a.first) == base_name(b.first)
               ? static_cast<double>(common_ending(a.first, b.first))
               : 0;
  });
  if (std::max(unpaired[kBefore].size(), unpaired[kAfter].size()) <=
      kMaxRenamed) {
    pair_best([](const Entry& a, const Entry& b) {
      return resemblance(a.second, b.second);
    });
  }
  return pairs;
}

Sightings as_sightings(const Namesakes& functions) {
  Sightings sightings;
  for (const auto& [first_line, function] : functions) {
    Sighting& whole = sightings[first_line];
    for (const auto& [number, line] : function.lines) {
      whole.times += line.times;
      for (const auto& [callee, times] : line.callees) {
        whole.callees[callee] += times;
      }
    }
  }
  return sightings;
}

void pair_functions(Namesakes& before, Namesakes& after, std::uint32_t& ids) {
  const std::vector<std::pair<int, int>> pairs =
      before.size() == 1 && after.size() == 1
          ? std::vector{std::pair(before.begin()->first, after.begin()->first)}
          : align(as_sightings(before), as_sightings(after), 0);
  for (const auto& [old_start, new_start] : pairs) {
    Function& old_one = before[old_start];
    Function& new_one = after[new_start];
    old_one.id = new_one.id = ++ids;
    const auto shift = static_cast<int>(std::int64_t{new_start} - old_start);
    for (const auto& [was, is] : align(old_one.lines, new_one.lines, shift)) {
      old_one.line_ids[was] = new_one.line_ids[is] = ++ids;
    }
  }
}

}  // namespace

Both<std::vector<Identity>> identify(const Both<const View*>& views) {
  Both<Files> files = {survey(*views[kBefore]), survey(*views[kAfter])};
  std::uint32_t ids = 0;
  for (const auto& [before, after] : pair_files(files)) {
    for (auto& [name, functions] : *before) {
      const auto same = after->find(name);
      if (same != after->end()) pair_functions(functions, same->second, ids);
    }
  }

  const auto own_if_unpaired = [&ids](std::uint32_t& id) {
    return id != 0 ? id : id = ++ids;
  };
  // Not by address, which differs from build to build.
  std::map<std::tuple<Frame::Kind, std::string_view, std::string_view>,
           std::uint32_t>
      others;
  Both<std::vector<Identity>> identities;
  for (const std::size_t side : {kBefore, kAfter}) {
    const profile::StackTree& stacks = views[side]->stacks();
    for (profile::FrameId id = 0; id < stacks.frame_count(); ++id) {
      const Frame& frame = stacks.frame(id);
      if (frame.kind == Frame::Kind::kPython) {
        Function& function = function_of(frame, files[side]);
        identities[side].push_back(
            {own_if_unpaired(function.id),
             own_if_unpaired(function.line_ids[frame.line])});
      } else {
        const std::uint32_t same = own_if_unpaired(
            others[{frame.kind, frame.name, base_name(frame.library)}]);
        identities[side].push_back({same, same});
      }
    }
  }
  return identities;
}

}  // namespace gpuprof::diff
