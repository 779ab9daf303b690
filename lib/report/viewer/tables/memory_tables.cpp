#include <map>
#include <unordered_map>

#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"
#include "lib/report/words/owners.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report::viewer {
namespace {

using profile::MemoryEvent;
using profile::MemoryPool;
using profile::MemorySite;
using profile::StackId;

// Bytes that one stack came to hold, or gave back.
struct Change {
  Nanos time;
  std::int64_t bytes;
  StackId stack;
};

struct History {
  const MemoryPool* pool;
  std::size_t changes = 0;
  // What was there before the first event, by stack.
  std::map<StackId, std::uint64_t> old_bytes = {};
};

// A free names the stack that freed, but counts against the one that allocated.
History replay(const Scope& scope, const MemoryPool& pool,
               std::vector<Change>& changes) {
  History history{&pool};
  if (pool.is_snapshot || pool.sites.empty()) return history;
  const MemorySite& old = pool.sites.front();
  history.old_bytes[old.stack] = old.live;
  std::multimap<std::uint64_t, const profile::OldBlock*> old_blocks;
  for (const profile::OldBlock& block : pool.old_blocks) {
    history.old_bytes[block.stack] += block.size;
    if (block.freed) old_blocks.emplace(block.address, &block);
  }
  const auto note = [&](Nanos time, std::int64_t bytes, StackId stack) {
    if (!scope.has_time(time)) return;
    changes.push_back({time, bytes, scope.stack(stack)});
    ++history.changes;
  };

  std::unordered_map<std::uint64_t, const MemoryEvent*> blocks;
  for (const MemoryEvent& event : pool.events) {
    if (event.action == MemoryEvent::Action::kOutOfMemory) continue;
    const auto size = static_cast<std::int64_t>(event.size);
    const bool is_free = event.action == MemoryEvent::Action::kFree;
    // An allocation ends a block too, if that block's free was dropped.
    if (const auto block = blocks.extract(event.address)) {
      note(event.time, -static_cast<std::int64_t>(block.mapped()->size),
           block.mapped()->stack);
    } else if (is_free) {
      std::int64_t rest = size;
      while (const auto share = old_blocks.extract(event.address)) {
        const auto bytes = static_cast<std::int64_t>(share.mapped()->size);
        note(event.time, -bytes, share.mapped()->stack);
        rest -= bytes;
      }
      if (rest > 0 && pool.end.reserved) {
        history.old_bytes[old.stack] += rest;
        note(event.time, -rest, old.stack);
      }
    }
    if (is_free) continue;
    blocks[event.address] = &event;
    note(event.time, size, event.stack);
  }
  return history;
}

// The last level holds for as long as the process was seen.
Nanos known_until(const Scope& scope, const MemoryPool& pool) {
  const profile::Profile& profile = scope.profile();
  Nanos until = pool.end.time;
  for (std::size_t id = 0; id < profile.timeline.spans.size(); ++id) {
    const std::vector<profile::Span>& spans = profile.timeline.spans[id];
    if (profile.threads[id].process == pool.process && !spans.empty()) {
      until = std::max(until, spans.back().end);
    }
  }
  return std::min(until, scope.horizon().value_or(until));
}

void write_histories(const Scope& scope, Output& output) {
  std::vector<Change> changes;
  std::vector<History> histories;
  struct OldMemory {
    std::size_t pool;
    StackId stack;
    std::uint64_t bytes;
  };
  std::vector<OldMemory> old_memory;
  for (const MemoryPool* pool : scope.view().pools()) {
    histories.push_back(replay(scope, *pool, changes));
    for (const auto& [stack, bytes] : histories.back().old_bytes) {
      if (bytes == 0) continue;
      old_memory.push_back({histories.size() - 1, scope.stack(stack), bytes});
    }
  }
  Table(output, "pools", histories)
      .column("process", [](const History& h) { return h.pool->process; })
      .column("name", [](const History& h) { return h.pool->name; })
      .column("place", [](const History& h) { return pool_text(*h.pool); })
      .column("peak", [](const History& h) { return h.pool->peak.allocated; })
      .column("end", [](const History& h) { return h.pool->end.allocated; })
      .column(
          "reserved",
          [](const History& h) { return h.pool->end.reserved.value_or(-1); })
      .column("knownUntil",
              [&](const History& h) { return known_until(scope, *h.pool); })
      .column("changes", &History::changes)
      .column("owners", [](const History& h) { return owners_text(*h.pool); });
  Table(output, "oldMemory", old_memory)
      .column("pool", &OldMemory::pool)
      .column("stack", &OldMemory::stack)
      .column("bytes", &OldMemory::bytes);
  Table(output, "changes", changes)
      .rising_column("time", &Change::time)
      .column("bytes", &Change::bytes)
      .column("stack", &Change::stack);
}

void write_sites(const Scope& scope, Output& output) {
  struct Site : MemorySite {
    std::size_t pool;
  };
  struct Failure : profile::MemoryLevel {
    std::uint64_t request;
    std::size_t pool;
  };
  std::vector<Site> sites;
  std::vector<Failure> failures;
  std::size_t index = 0;
  for (const MemoryPool* pool : scope.view().pools()) {
    for (const MemorySite& site : pool->sites) {
      // An empty site has no thread.
      if (site.allocations + site.live + site.at_peak == 0) continue;
      sites.push_back({site, index});
    }
    for (const profile::OutOfMemory& failure : pool->failures) {
      failures.push_back({failure.level, failure.request, index});
    }
    ++index;
  }
  Table(output, "sites", sites)
      .column("pool", &Site::pool)
      .column("thread", &Site::thread)
      .column("stack", [&](const Site& s) { return scope.stack(s.stack); })
      .column("alloc", &Site::allocated)
      .column("live", &Site::live)
      .column("peak", &Site::at_peak);
  Table(output, "failures", failures)
      .column("pool", &Failure::pool)
      .column("time", &Failure::time)
      .column("request", &Failure::request);
}

}  // namespace

void write_memory_tables(const Scope& scope, Output& output) {
  write_histories(scope, output);
  write_sites(scope, output);
}

}  // namespace gpuprof::report::viewer
