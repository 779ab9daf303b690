#include "lib/analysis/time/stalls/standstill.h"

#include "lib/analysis/time/data_loader.h"

namespace gpuprof::analysis {

Standstill explain(const Evidence& evidence, std::uint32_t thread,
                   std::span<const Span> spans) {
  const Profile& profile = evidence.profile();
  Standstill standstill{{spans.front().start, 0}};
  std::map<std::uint32_t, Nanos> by_state;
  Nanos running = 0;
  for (const Span& span : spans) {
    const std::uint32_t state = profile.cells[span.cell].state;
    by_state[state] += span.end - span.start;
    standstill.when.duration += span.end - span.start;
    if (profile.states[state].activity == Activity::kRunning) {
      running += span.end - span.start;
    }
  }
  // Running is two states, with the GIL and without.
  std::erase_if(by_state, [&](const auto& entry) {
    return (profile.states[entry.first].activity == Activity::kRunning) !=
           (2 * running > standstill.when.duration);
  });
  const std::uint32_t state = largest(by_state).first;
  standstill.state = &profile.states[state];
  standstill.longest =
      &*std::ranges::max_element(spans, {}, [&](const Span& span) {
        return profile.cells[span.cell].state == state ? span.end - span.start
                                                       : 0;
      });

  Charges charges;
  evidence.charge(thread, spans.front().start, spans.back().end, charges);
  standstill.blame = charges.empty() ? Blame() : largest(charges).first;
  Blame& blame = standstill.blame;
  if (blame.place == nullptr) {
    blame.place = evidence.facts(*standstill.longest).place;
  }
  if (blame.cause == Cause::kDataLoader && blame.source == nullptr) {
    blame.source =
        slowest_worker_line(evidence, profile.threads[thread].process,
                            spans.front().start, spans.back().end);
  }
  return standstill;
}

std::vector<Finding> findings_by_line(const Evidence& evidence,
                                      std::uint32_t thread,
                                      std::span<const Standstill> standstills,
                                      const Stall& blank) {
  const Thread& record = evidence.profile().threads[thread];
  Nanos whole = 0;
  for (const Span& span : evidence.spans(thread)) {
    whole += span.end - span.start;
  }
  std::vector<Standstill> sorted(standstills.begin(), standstills.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const Standstill& one) {
    return one.when.duration;
  });

  std::vector<Finding> findings;
  std::map<std::pair<Cause, const Frame*>, std::size_t> indices;
  for (const Standstill& one : sorted) {
    const auto [index, added] = indices.try_emplace(
        {one.blame.cause, one.blame.culprit()}, findings.size());
    if (added) {
      Stall stall = blank;
      stall.thread = &record;
      stall.cause = one.blame.cause;
      stall.state = one.state;
      stall.waits_at = one.blame.place;
      stall.holder = one.blame.holder;
      findings.push_back({.details = stall,
                          .place = one.blame.culprit(),
                          .process = &evidence.view().process_of(record),
                          .whole = whole,
                          .time = one.when.start});
    }
    Finding& finding = findings[index->second];
    finding.lost += one.when.duration;
    std::get<Stall>(finding.details).occurrences.push_back(one.when);
  }
  return findings;
}

}  // namespace gpuprof::analysis
