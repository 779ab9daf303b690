#include "lib/analysis/explanations.h"

#include <fmt/format.h>

#include "lib/analysis/phrases.h"
#include "lib/analysis/time/loader_workers.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kLeastRepeats = 3;
constexpr std::uint64_t kLeastTinyKernels = 50;

std::string at(const Frame* place) {
  return place == nullptr ? "" : " in " + place_text(*place);
}

// "GPU 0 was idle for 33% of 5.0 s", or "MainThread spent 33% of 5.0 s".
std::string cost_of(const Loss& loss) {
  const std::string amount = fmt::format(
      "{} of {}", share_text(loss.time, loss.whole), time_text(loss.whole));
  return loss.idle != nullptr
             ? fmt::format("GPU {} was idle for {}", *loss.idle->gpu->ordinal,
                           amount)
             : fmt::format("{} spent {}", loss.thread->name, amount);
}

Explanation loader(const Loss& loss, const Evidence& evidence) {
  const Frame* wait = loss.top(&Blame::place).first;
  std::string text =
      fmt::format("{} waiting for the DataLoader{}.", cost_of(loss), at(wait));
  if (const auto [line, time] = loss.top(&Blame::source);
      time > loss.time / 10) {
    return {
        line,
        text + fmt::format(
                   " It loads in that same thread, and {} of its time is{}. "
                   "Give it num_workers, or make that line cheaper.",
                   share_text(time, loss.time), at(line))};
  }
  const LoaderWorkers workers = loader_workers(evidence, loss.process);
  const Frame* place = wait;
  if (workers.fetching_total > 0) {
    const auto& [line, time] = largest(workers.fetching);
    text += fmt::format(
        " Its workers spend {} of their loading{}. Make that "
        "line cheaper, or raise num_workers.",
        share_text(time, workers.fetching_total), at(line));
    place = line;
  }
  if (workers.starting > workers.fetching_total / 4) {
    text += fmt::format(
        " Starting {} workers took {} in all, against {} of loading; "
        "persistent_workers=True starts them once.",
        workers.count, time_text(workers.starting),
        time_text(workers.fetching_total));
  } else if (workers.fetching_total == 0) {
    text +=
        " No worker was seen loading; capture with the child processes to "
        "see what they do, or try more num_workers.";
  }
  return {place, text};
}

Explanation compile(const Loss& loss, std::span<const CompileTime> compiles) {
  const Frame* place = loss.top(&Blame::place).first;
  const auto time =
      std::ranges::find(compiles, loss.process, &CompileTime::process);
  std::string text = cost_of(loss) + " compiling";
  std::uint64_t graphs = 0;
  if (time != compiles.end()) {
    text += fmt::format(" ({})", phases_text(*time));
    const auto site = time->sites.find(place);
    if (site != time->sites.end()) graphs = site->second.graphs;
  }
  const std::string who = place == nullptr ? "The job" : place_text(*place);
  if (graphs < kLeastRepeats) {
    return {place, fmt::format("{}. {} set that off. If it is more than a "
                               "warm-up, TORCH_LOGS=recompiles tells why.",
                               text, who)};
  }
  return {place,
          fmt::format("{}. {} keeps recompiling: {} graphs at least. "
                      "TORCH_LOGS=recompiles names the guard that fails; if "
                      "shapes change, pass dynamic=True or pad them.",
                      text, who, graphs)};
}

Explanation gil(const Loss& loss) {
  const auto [line, time] = loss.top(&Blame::source);
  const Frame* victim = loss.top(&Blame::place).first;
  Loss of_line = loss;
  std::erase_if(of_line.charges, [line = line](const auto& entry) {
    return entry.first.source != line;
  });
  const Thread* holder = of_line.top(&Blame::holder).first;
  return {line,
          fmt::format("{} waiting for the GIL{}. Thread \"{}\" held it for {} "
                      "of that{}. Move that work to another process, or into "
                      "code that releases the GIL.",
                      cost_of(loss), at(victim), holder->name,
                      share_text(time, loss.time), at(line))};
}

Explanation gc(const Loss& loss) {
  const Frame* line = loss.top(&Blame::culprit).first;
  const auto [collector, time] = loss.top(&Blame::holder);
  return {
      line,
      fmt::format("{} {} garbage collection{}, set off mostly{}. Call "
                  "gc.freeze() after start-up, raise gc.set_threshold(), "
                  "or make fewer objects there.",
                  cost_of(loss), loss.idle != nullptr ? "during" : "held up by",
                  time > loss.time / 2
                      ? fmt::format(" in thread \"{}\"", collector->name)
                      : "",
                  line == nullptr ? " outside Python" : at(line))};
}

Explanation sync(const Loss& loss) {
  const Frame* line = loss.top(&Blame::place).first;
  const auto count = loss.idle->counts.find({Cause::kSync, line});
  return {line,
          fmt::format(
              "{} because the host kept waiting for it, and so had no "
              "work queued: {} times{}. Keep values on the GPU, and "
              "call .item(), .cpu() or synchronize() less often.",
              cost_of(loss),
              count == loss.idle->counts.end() ? loss.count() : count->second,
              at(line))};
}

Explanation launch(const Loss& loss) {
  const auto [line, time] = loss.top(&Blame::place);
  const auto count = static_cast<Nanos>(loss.count());
  return {
      line,
      fmt::format("{} between tiny kernels: {} of them ran for {} each, "
                  "and then the next took {} to come{}. Work on larger "
                  "batches, or fuse them with torch.compile or a CUDA graph.",
                  cost_of(loss), count, time_text(loss.idle->tiny_work / count),
                  time_text(loss.time / count),
                  line == nullptr
                      ? ""
                      : fmt::format("; {} of that is{}",
                                    share_text(time, loss.time), at(line)))};
}

}  // namespace

std::optional<Explanation> explain(const Loss& loss, const Evidence& evidence,
                                   std::span<const CompileTime> compiles) {
  switch (loss.cause) {
    case Cause::kDataLoader:
      return loader(loss, evidence);
    case Cause::kCompile:
      return compile(loss, compiles);
    case Cause::kGc:
      return gc(loss);
    case Cause::kGil:
      // With no holder to be seen, it was the CPUs that were short.
      if (loss.top(&Blame::source).second < loss.time / 10) return std::nullopt;
      return gil(loss);
    case Cause::kSync:
      if (loss.count() < kLeastRepeats) return std::nullopt;
      return sync(loss);
    case Cause::kLaunch:
      if (loss.count() < kLeastTinyKernels) return std::nullopt;
      return launch(loss);
    default:
      const Frame* line = loss.top(&Blame::place).first;
      if (line == nullptr) return std::nullopt;
      return Explanation{
          line, fmt::format("{} while the host was{}. Make that line cheaper, "
                            "or let it run beside the GPU's work.",
                            cost_of(loss), at(line))};
  }
}

}  // namespace gpuprof::analysis
