#include "agent/graphs/notes.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "agent/process/agent_code.h"
#include "lib/capture/markers.h"

namespace gpuprof::agent::graphs {
namespace {

// About 64 bytes each. A graph counts as several more.
constexpr std::size_t kMaxNotes = 200'000;
constexpr std::size_t kNotesPerGraph = 4;
constexpr std::size_t kMaxStackBytes = 8 << 20;

struct Note {
  std::uint32_t stack = 0;
  std::uint32_t kernel = 0;  // A hash of its name. Zero if unknown.
  std::optional<NodeType> type = {};
  GraphNodeId recorded_as = 0;
  GraphNodeId cloned_from = 0;
};

struct Graph {
  std::unordered_map<std::uint32_t, Note> notes;  // By number.
  std::uint64_t last_use = 0;
  bool is_destroyed = false;
};

std::uint32_t hash_of_name(std::string_view name) {
  return std::hash<std::string_view>()(name) | 1;
}

bool fits(const Note& note, const ReplayedNode& node, EventType::Kind kind,
          std::string_view name) {
  if (node.source != 0 && node.source != note.recorded_as &&
      node.source != note.cloned_from) {
    return false;
  }
  if (note.type == NodeType::kKernel) {
    return kind == EventType::kKernel &&
           (note.kernel == 0 || note.kernel == hash_of_name(name));
  }
  // The driver may run these two as kernels of its own, such as "memset32".
  if (note.type == NodeType::kCopy) {
    return kind == EventType::kCopy || name.starts_with("memcpy");
  }
  return note.type == NodeType::kMemset &&
         (kind == EventType::kMemset || name.starts_with("memset"));
}

class Notes {
 public:
  Graph* find(GraphId id) {
    const auto found = graphs_.find(id);
    return found == graphs_.end() ? nullptr : &found->second;
  }

  Note* find_note(GraphNodeId node) {
    Graph* graph = find(graph_of(node));
    if (graph == nullptr) return nullptr;
    use(*graph);
    const auto found = graph->notes.find(number_of(node));
    return found == graph->notes.end() ? nullptr : &found->second;
  }

  // It may evict any other graph.
  void add(GraphNodeId node, const Note& note) {
    if (count_ >= kMaxNotes) evict(kMaxNotes * 3 / 4, graph_of(node));
    if (count_ >= kMaxNotes) return;
    const auto [graph, is_new] = graphs_.try_emplace(graph_of(node));
    use(graph->second);
    if (is_new) count_ += kNotesPerGraph;
    if (graph->second.notes.try_emplace(number_of(node), note).second) ++count_;
  }

  std::uint32_t keep(const Tables& tables, std::uint32_t stack) {
    if (stacks_.bytes() > kMaxStackBytes) {
      for (std::size_t most = count_; stacks_.bytes() > kMaxStackBytes * 3 / 4;
           most = count_ * 3 / 4) {
        evict(most, 0);
        compact();
      }
    }
    // Those would be named by whatever library has the address by then.
    return StackCopier({.native = false}).copy(tables, stack, stacks_);
  }

  void clear() {
    graphs_.clear();
    count_ = 0;
    compact();
  }

  const Tables& stacks() const { return stacks_; }
  // Each one renumbers the stacks.
  std::uint64_t compactions() const { return compactions_; }

 private:
  void use(Graph& graph) { graph.last_use = ++uses_; }

  // All that are destroyed, and then those that were used longest ago.
  void evict(std::size_t most, GraphId spared) {
    std::vector<std::pair<std::uint64_t, GraphId>> order;
    order.reserve(graphs_.size());
    for (const auto& [id, graph] : graphs_) {
      if (id == spared) continue;
      order.emplace_back(graph.is_destroyed ? 0 : graph.last_use, id);
    }
    std::sort(order.begin(), order.end());
    for (const auto& [last_use, id] : order) {
      if (last_use != 0 && count_ <= most) break;
      count_ -= kNotesPerGraph + graphs_.extract(id).mapped().notes.size();
    }
  }

  void compact() {
    ++compactions_;
    const Tables old = std::exchange(stacks_, {});
    StackCopier copier({});
    for (auto& [id, graph] : graphs_) {
      for (auto& [number, note] : graph.notes) {
        note.stack = copier.copy(old, note.stack, stacks_);
      }
    }
  }

  std::unordered_map<GraphId, Graph> graphs_;
  Tables stacks_;
  std::size_t count_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t compactions_ = 0;
};

// Never destroyed: hooks run until the process is gone.
struct Shared {
  std::mutex mutex;
  Notes notes;
};
std::atomic<Shared*> shared = nullptr;
std::atomic<bool> job_updates_graphs = false;

Shared& shared_notes() {
  Shared* known = shared;
  if (known != nullptr) return *known;
  auto* made = new Shared;
  if (shared.compare_exchange_strong(known, made)) return *made;
  delete made;
  return *known;
}

template <typename Edit>
void edit_notes(Edit edit) noexcept {
  const AgentCode agent_code;
  try {
    Shared& all = shared_notes();
    const std::lock_guard lock(all.mutex);
    try {
      edit(all.notes);
    } catch (const std::bad_alloc&) {
      all.notes.clear();  // Their stacks may be half renumbered.
    }
  } catch (const std::bad_alloc&) {
    // There are no notes yet.
  }
}

}  // namespace

void note_stack(GraphNodeId node, const Tables& tables,
                std::uint32_t stack) noexcept {
  edit_notes([&](Notes& notes) {
    if (notes.find_note(node) != nullptr) return;
    notes.add(node, {.stack = notes.keep(tables, stack), .recorded_as = node});
  });
}

void describe(GraphNodeId node, NodeType type, const char* kernel) noexcept {
  edit_notes([&](Notes& notes) {
    Note* note = notes.find_note(node);
    if (note == nullptr) return;
    note->type = type;
    if (kernel != nullptr) note->kernel = hash_of_name(kernel);
  });
}

void note_clone(GraphNodeId original, GraphNodeId clone) noexcept {
  edit_notes([&](Notes& notes) {
    const Note* known = notes.find_note(original);
    if (known == nullptr) return;
    Note note = *known;
    note.cloned_from = original;
    notes.add(clone, note);
  });
}

void note_executable(GraphId graph, GraphId executable) noexcept {
  edit_notes([&](Notes& notes) {
    const Graph* original = notes.find(graph);
    if (original == nullptr || notes.find(executable) != nullptr) return;
    auto copies = original->notes;
    for (auto& [number, note] : copies) {
      note.cloned_from = node_in(graph, number);
      notes.add(node_in(executable, number), note);
    }
  });
}

void note_destroyed(GraphId graph) noexcept {
  edit_notes([&](Notes& notes) {
    if (Graph* known = notes.find(graph)) known->is_destroyed = true;
  });
}

// Before CUDA 12.3, CUPTI cannot tell which one it is.
void note_update() noexcept {
  job_updates_graphs = true;
  edit_notes([](Notes& notes) { notes.clear(); });
}

void abandon_notes() { shared = nullptr; }

ReplayStacks::ReplayStacks(StackCopier::Kept kept) : copier_(kept) {
  // It may have done so again since the last window.
  if (job_updates_graphs) note_update();
}

std::optional<std::uint32_t> ReplayStacks::find(Tables& tables,
                                                std::uint32_t replay,
                                                const ReplayedNode& node,
                                                EventType::Kind kind,
                                                std::string_view name) {
  Shared& all = shared_notes();
  const std::lock_guard lock(all.mutex);
  Notes& notes = all.notes;
  const Note* note = notes.find_note(node.id);
  if (note == nullptr && notes.find(graph_of(node.id)) == nullptr) {
    met_unknown_graph_ = true;
  }
  if (note == nullptr || note->stack == 0 || !fits(*note, node, kind, name)) {
    return std::nullopt;
  }
  if (std::exchange(compactions_, notes.compactions()) != notes.compactions()) {
    copier_.forget();
  }
  if (replay == 0) replay = tables.with_marker(0, capture::kLaunchNotSeen);
  return copier_.copy(notes.stacks(), note->stack, tables,
                      tables.with_marker(replay, capture::kCapturedAt));
}

bool ReplayStacks::take_unknown_graph() {
  return met_unknown_graph_ && !std::exchange(told_unknown_graph_, true);
}

}  // namespace gpuprof::agent::graphs
