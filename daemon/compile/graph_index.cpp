#include "daemon/compile/graph_index.h"

#include <algorithm>
#include <unordered_set>

#include "lib/cpython/builtins/builtins.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/dynamo_globals.h"

namespace gpuprof::compile {
namespace {

namespace inductor = frameworks::compile;

constexpr std::size_t kMaxGraphs = 1 << 14;
constexpr std::size_t kMaxWrapperObjects = 4000;
constexpr std::size_t kMaxHooks = 256;
constexpr std::size_t kLongestKey = 64;
constexpr std::size_t kLongestGraphText = 24 << 20;
constexpr std::size_t kMaxSteps = 1 << 15;

// Walks from a compiled function through the callables that it wraps. Their
// nesting changes with each release of PyTorch, so none of it is assumed.
class WrapperWalk {
 public:
  explicit WrapperWalk(sampling::JobObjects& job) : job_(job) {}

  std::vector<Address> graphs_behind(Address root) {
    std::vector<Address> graphs;
    queue_ = {root};
    seen_ = {root};
    for (std::size_t i = 0; i < queue_.size() && !job_.is_spent(); ++i) {
      const Address object = queue_[i];
      const Role role = role_of(object);
      if (role == Role::kGraph) graphs.push_back(object);
      expand(object, role);
    }
    return graphs;
  }

 private:
  enum class Role {
    kNone,
    kGraph,
    kFunction,
    kMethod,
    kBuiltin,
    kClass,
    kCallable
  };

  Role role_of(Address object) {
    const Address type =
        job_->memory().pointer(object + job_->layout().object_type);
    const auto [entry, is_new] = roles_.try_emplace(type, Role::kNone);
    if (!is_new) return entry->second;
    const std::string name = job_->name_of_type(type);
    Role& role = entry->second;
    if (name == inductor::kGraphClass) {
      role = Role::kGraph;
    } else if (name == "function") {
      role = Role::kFunction;
    } else if (name == "method") {
      role = Role::kMethod;
    } else if (name == "builtin_function_or_method") {
      role = Role::kBuiltin;
    } else if (job_->is_instance(object, "type")) {
      role = Role::kClass;
    } else if (cpython::is_callable_type(*job_, type) &&
               job_->shape_of_instances(type) == cpython::Shape::kInstance &&
               !name.starts_with(inductor::kOperatorClass)) {
      role = Role::kCallable;
    }
    return role;
  }

  void visit(Address object) {
    if (object != 0 && queue_.size() < kMaxWrapperObjects &&
        seen_.insert(object).second) {
      queue_.push_back(object);
    }
  }
  void visit(const std::vector<cpython::Objects::Item>& items) {
    for (const auto& item : items) visit(item.value);
  }

  // A generated function has what it calls in globals of its own.
  void visit_private_globals(Address function) {
    const Address globals = member(*job_, function, "__globals__");
    const auto [entry, is_new] = private_globals_.try_emplace(globals, false);
    if (!is_new && !entry->second) return;
    const auto items = job_.entries(globals);
    // A module's begin with its name.
    entry->second = !items.empty() && job_.text(items[0].key) != "__name__";
    if (entry->second) visit(items);
  }

  void expand(Address object, Role role) {
    if (role == Role::kFunction) {
      for (const Address value : job_->closure_values(object)) visit(value);
      visit_private_globals(object);
    } else if (role == Role::kMethod) {
      visit(member(*job_, object, "__self__"));
    } else if (role == Role::kBuiltin) {
      visit(job_->memory().pointer(object + job_->layout().builtin_self));
    } else if (role == Role::kClass) {
      if (job_->name_of_type(object) != inductor::kAutogradClass) return;
      visit(job_.entries(class_dict(*job_, object)));
    } else if (role == Role::kCallable) {
      const auto attributes = job_->attributes(object);
      visit(attributes);
      visit(job_.entries(job_.value_in(attributes, inductor::kSubmodules)));
    }
  }

  sampling::JobObjects& job_;
  std::map<Address, Role> roles_;  // By type.
  std::map<Address, bool> private_globals_;
  std::vector<Address> queue_;
  std::unordered_set<Address> seen_;
};

// By the address of each code object that Dynamo has made, as an int, a list of
// the globals that it has added. The newest come first.
std::vector<cpython::Objects::Item> added_globals(sampling::JobObjects& job) {
  const Address manager = job.value_in(
      job.entries(class_dict(*job, job.global(inductor::kCleanupManager))),
      inductor::kInstance);
  auto entries = job.entries(job->attribute(manager, inductor::kEntries));
  std::ranges::reverse(entries);
  return entries;
}

}  // namespace

void GraphIndex::add(sampling::JobObjects& job, Address graph,
                     const sampling::JobFunction& function) {
  const std::string key = job.text(job->attribute(graph, inductor::kGraphKey));
  if (key.empty() || key.size() > kLongestKey || graphs_.size() == kMaxGraphs) {
    return;
  }
  Graph& known = graphs_.try_emplace(key, Graph{graph, function}).first->second;
  known.address = graph;
  known.is_shared |= known.function != function;
}

bool GraphIndex::search(sampling::JobObjects& job, bool again) {
  if ((again && !is_interrupted_) || searched_.size() > kMaxGraphs) {
    searched_.clear();
  }
  WrapperWalk walk(job);
  for (const auto& entry : added_globals(job)) {
    if (job.is_spent()) break;
    for (const Address hook : list_tail(*job, entry.value, kMaxHooks)) {
      const std::string name =
          job.text(job->attribute(hook, inductor::kGlobalName));
      if (!name.starts_with(inductor::kGraphGlobal) ||
          name.size() > 2 * kLongestKey || searched_.contains(name)) {
        continue;
      }
      const auto function = job.function(job.number(entry.key).value_or(0));
      if (!function) continue;
      const Address root = job.value_in(
          job.entries(job->attribute(hook, inductor::kGlobalScope)), name);
      for (const Address graph : walk.graphs_behind(root)) {
        add(job, graph, *function);
      }
      if (!job.is_spent()) searched_.insert(name);
    }
  }
  is_interrupted_ = job.is_spent();
  return !is_interrupted_;
}

const GraphIndex::Graph* GraphIndex::find(std::string_view key) const {
  const auto found = graphs_.find(key);
  return found == graphs_.end() ? nullptr : &found->second;
}

std::optional<inductor::GraphTexts> read_texts(sampling::JobObjects& job,
                                               const GraphIndex::Graph& graph,
                                               std::string_view key) {
  const auto field = [&](std::string_view name) {
    return job->attribute(graph.address, name);
  };
  auto wrapper =
      whole_text(*job, field(inductor::kGraphWrapper), kLongestGraphText);
  auto nodes =
      whole_text(*job, field(inductor::kGraphNodes), kLongestGraphText);
  const Address line_map = field(inductor::kGraphLineMap);
  if (!wrapper || !nodes || job->length(line_map) > kMaxSteps) {
    return std::nullopt;
  }
  inductor::GraphTexts texts{std::move(*wrapper), std::move(*nodes), {}};
  for (const Address step : list_tail(*job, line_map, kMaxSteps)) {
    if (job->length(step) != 2) return std::nullopt;
    const std::vector<Address> pair = job->tuple_items(step);
    const auto line = pair.size() == 2 ? job.number(pair[0]) : std::nullopt;
    if (!line) return std::nullopt;
    texts.line_map.emplace_back(static_cast<int>(*line), job.text(pair[1]));
  }
  // Last, since the graph may have been freed meanwhile.
  if (job.text(field(inductor::kGraphKey)) != key) return std::nullopt;
  return texts;
}

}  // namespace gpuprof::compile
