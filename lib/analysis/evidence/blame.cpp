#include "lib/analysis/evidence/blame.h"

#include <tuple>

namespace gpuprof::analysis {
namespace {

// Calls `take` with each span's part between the two times.
template <typename Take>
void for_overlaps(std::span<const Span> spans, Nanos from, Nanos to,
                  Take take) {
  for (auto span = std::ranges::upper_bound(spans, from, {}, &Span::end);
       span != spans.end() && span->start < to; ++span) {
    take(
        Span{std::max(from, span->start), std::min(to, span->end), span->cell});
  }
}

Blame blame_of(const StackFacts& facts, const Wait& wait) {
  if (facts.cause == Cause::kPython) {
    if (wait.kind == Wait::Kind::kSync) return {Cause::kGpuWait, facts.place};
    return {.cause = Cause::kPython,
            .place = facts.place,
            .in_pytorch = facts.in_pytorch ? facts.phase : Phase::kOther};
  }
  if (facts.cause != Cause::kDataLoader) {
    return {facts.cause, facts.entered_from};
  }
  const bool has_source = (facts.loader == LoaderPart::kFetching ||
                           facts.loader == LoaderPart::kSampling) &&
                          facts.place != nullptr &&
                          facts.place != facts.entered_from &&
                          facts.place->kind == Frame::Kind::kPython;
  return {.cause = facts.cause,
          .place = facts.entered_from,
          .source = has_source ? facts.place : nullptr,
          .loader = facts.loader};
}

}  // namespace

std::vector<Share> shares_of(const Charges& charges) {
  std::map<std::pair<Cause, const Frame*>, Nanos> sums;
  for (const auto& [blame, time] : charges) {
    sums[{blame.cause, blame.culprit()}] += time;
  }
  std::vector<Share> shares;
  for (const auto& [key, time] : sums) {
    if (time > 0) shares.push_back({key.first, key.second, time});
  }
  // Ties too, so that the order does not follow addresses.
  const Frame none;
  std::ranges::sort(shares, [&](const Share& a, const Share& b) {
    return std::tie(b.time, a.cause, a.place == nullptr ? none : *a.place) <
           std::tie(a.time, b.cause, b.place == nullptr ? none : *b.place);
  });
  return shares;
}

Evidence::Evidence(const View& view)
    : view_(view),
      facts_(facts_of(profile().stacks)),
      waits_(waits_of(profile().stacks)),
      threads_(profile().processes.size()),
      gil_holders_(profile().processes.size()) {
  for (std::uint32_t thread = 0; thread < profile().threads.size(); ++thread) {
    const std::size_t process = profile().threads[thread].process;
    threads_[process].push_back(thread);
    for (const Span& span : spans(thread)) {
      if (profile().states[profile().cells[span.cell].state].holds_gil) {
        gil_holders_[process].push_back(span);
      }
    }
  }
  // Threads are read in turn, so two may hold the GIL in one tick.
  for (std::vector<Span>& holders : gil_holders_) {
    std::ranges::stable_sort(holders, {}, &Span::start);
    for (std::size_t i = 1; i < holders.size(); ++i) {
      holders[i].start = std::max(holders[i].start, holders[i - 1].end);
      holders[i].end = std::max(holders[i].end, holders[i].start);
    }
  }
}

std::span<const Span> Evidence::spans(std::uint32_t thread) const {
  const auto& all = profile().timeline.spans;
  return thread < all.size() ? all[thread] : std::span<const Span>();
}

std::span<const Span> Evidence::spans(std::uint32_t thread, Nanos from,
                                      Nanos to) const {
  const std::span<const Span> all = spans(thread);
  const auto first = std::ranges::upper_bound(all, from, {}, &Span::end);
  return {first,
          std::ranges::lower_bound(first, all.end(), to, {}, &Span::start)};
}

const Capture& Evidence::capture_of(std::uint32_t thread) const {
  return profile()
      .captures[view_.process_of(profile().threads[thread]).capture];
}

Nanos Evidence::charge(std::uint32_t thread, Nanos from, Nanos to,
                       Charges& charges) const {
  Nanos known = 0;
  for_overlaps(spans(thread), from, to, [&](const Span& part) {
    known += part.end - part.start;
    const State& state = profile().states[profile().cells[part.cell].state];
    if (state.activity == Activity::kGilWait) {
      charge_holders(profile().threads[thread].process, facts(part).place,
                     part.start, part.end, charges);
    } else if (state.activity == Activity::kStopped) {
      charges[{Cause::kUnknown}] += part.end - part.start;
    } else {
      charges[blame_of(facts(part), wait(profile().cells[part.cell].stack))] +=
          part.end - part.start;
    }
  });
  return known;
}

void Evidence::charge_holders(std::size_t process, const Frame* place,
                              Nanos from, Nanos to, Charges& charges) const {
  Nanos left = to - from;
  for_overlaps(gil_holders_[process], from, to, [&](const Span& part) {
    const StackFacts& holder = facts(part);
    const bool passes_on =
        holder.cause == Cause::kGc || holder.cause == Cause::kImport;
    charges[{passes_on ? holder.cause : Cause::kGil, place, holder.place,
             &profile().threads[profile().cells[part.cell].thread]}] +=
        part.end - part.start;
    left -= part.end - part.start;
  });
  // It was changing hands, or the waiter had yet to be given a CPU.
  if (left > 0) charges[{Cause::kGil, place}] += left;
}

}  // namespace gpuprof::analysis
