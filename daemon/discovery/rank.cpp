#include "daemon/discovery/rank.h"

#include <climits>

#include "lib/base/text.h"
#include "lib/frameworks/names.h"

namespace gpuprof::discovery {
namespace {

using Names = std::initializer_list<std::string_view>;

// The value of the first of these variables that is set.
std::optional<int> number_in(const Environment& environment, Names names) {
  for (const std::string_view name : names) {
    const auto found = environment.find(name);
    if (found == environment.end() || found->second.empty()) continue;
    const auto number = parse_integer<int>(found->second);
    return number && *number >= 0 ? number : std::nullopt;
  }
  return std::nullopt;
}

// The most specific first: torchrun under Slurm sets both RANK and
// SLURM_PROCID. A task that starts ranks of its own passes these on to all.
std::optional<int> task_number(const Environment& environment) {
  return number_in(environment, {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                 "PMI_RANK", "SLURM_PROCID"});
}

std::optional<int> task_count(const Environment& environment) {
  return number_in(environment,
                   {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"});
}

// The rank of the process with index `local` among those of the `node`th
// launcher.
std::optional<int> global_rank(const Environment& environment, int node,
                               int local) {
  if (node == 0) return local;
  const auto world = number_in(environment, {"WORLD_SIZE"});
  const int nodes =
      number_in(environment, {"NNODES", "SLURM_NNODES"}).value_or(0);
  if (!world || node >= nodes || *world % nodes != 0 ||
      local >= *world / nodes) {
    return std::nullopt;
  }
  return node * (*world / nodes) + local;
}

std::optional<int> small_number(const cpython::Objects& objects,
                                Address object) {
  const auto number = objects.type_name(object) == "int"
                          ? objects.natural_number(object)
                          : std::nullopt;
  if (!number || *number > INT_MAX) return std::nullopt;
  return static_cast<int>(*number);
}

// torch.multiprocessing.spawn() passes the index after the function, and vLLM
// passes it by name.
std::optional<int> rank_argument(const cpython::Objects& objects,
                                 Address interpreter) {
  const Address child =
      objects.attribute(objects.module(interpreter, "multiprocessing.process"),
                        "_current_process");
  const Address target = objects.attribute(child, "_target");
  if (target == 0) return std::nullopt;
  if (target ==
      objects.attribute(
          objects.module(interpreter, frameworks::kSpawnTarget.module),
          frameworks::kSpawnTarget.name)) {
    const auto arguments =
        objects.tuple_items(objects.attribute(child, "_args"));
    if (arguments.size() > 1) return small_number(objects, arguments[1]);
  }
  return small_number(
      objects, objects.dict_item(objects.attribute(child, "_kwargs"), "rank"));
}

// init_process_group() keeps the rank in C++. But it also wraps sys.excepthook
// to put "[rank3]" before each line, and that text is in the wrapper's closure.
std::optional<int> process_group_rank(const cpython::Objects& objects,
                                      Address interpreter) {
  constexpr std::string_view kPrefix = frameworks::kTracebackRankPrefix;
  for (const Address value : objects.closure_values(objects.attribute(
           objects.module(interpreter, "sys"), "excepthook"))) {
    const auto text = objects.type_name(value) == "str" ? objects.string(value)
                                                        : std::nullopt;
    if (!text || !text->utf8.starts_with(kPrefix) ||
        !text->utf8.ends_with(']')) {
      continue;
    }
    const auto rank = parse_integer<int>(text->utf8.substr(
        kPrefix.size(), text->utf8.size() - kPrefix.size() - 1));
    if (rank && *rank >= 0) return rank;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> rank_in(const Environment& environment) {
  const auto node = number_in(environment, {"NODE_RANK"});
  const auto local = number_in(environment, {"LOCAL_RANK"});
  const auto world = number_in(environment, {"WORLD_SIZE"});
  // As under Lightning's launcher, which may itself be a task of Slurm's.
  const bool is_below_task = node && local && world &&
                             !number_in(environment, {"RANK"}) &&
                             task_count(environment) != world;
  return is_below_task ? global_rank(environment, *node, *local)
                       : task_number(environment);
}

std::optional<int> rank_of(const os::Process& process,
                           const Environment& environment,
                           const cpython::Objects& objects,
                           Address interpreter) {
  const auto argument = rank_argument(objects, interpreter);
  if (const auto rank = number_in(environment, {"RANK"});
      rank && (!argument ||
               rank != number_in(initial_environment(process), {"RANK"}))) {
    return rank;
  }
  if (const auto rank = process_group_rank(objects, interpreter)) return rank;
  if (!argument) return rank_in(environment);
  return global_rank(environment,
                     number_in(environment, {"NODE_RANK"})
                         .value_or(task_number(environment).value_or(0)),
                     *argument);
}

}  // namespace gpuprof::discovery
