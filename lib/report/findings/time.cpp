// Lost time in words: what it cost, at which line, and what to try.
#include <fmt/core.h>

#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

// "GPU 0 was idle for 33% of 5.0 s", or "MainThread spent 33% of 5.0 s".
std::string cost_text(const analysis::Finding& finding,
                      const analysis::LostTime& time) {
  const std::string amount =
      fmt::format("{} of {}", share_text(finding.lost, finding.whole),
                  time_text(finding.whole));
  return time.idle_gpu
             ? fmt::format("GPU {} was idle for {}", *time.idle_gpu, amount)
             : fmt::format("{} spent {}", time.thread->name, amount);
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::DataLoaderWait& wait) {
  using Loading = analysis::DataLoaderWait::Loading;
  std::string text =
      fmt::format("{} waiting for the DataLoader{}.", cost_text(finding, wait),
                  in_place(wait.waits_at));
  const std::string share = share_text(wait.at_place, wait.loading_time);
  switch (wait.loading) {
    case Loading::kInSameThread:
      text += fmt::format(
          " It loads in that same thread, and {} of its time is{}. Give it "
          "num_workers, or make that line cheaper.",
          share, in_place(finding.place));
      break;
    case Loading::kInWorkers:
      text += fmt::format(
          " Its workers spend {} of their loading{}. Make that line cheaper, "
          "or raise num_workers.",
          share, in_place(finding.place));
      break;
    case Loading::kNotSeen:
      if (wait.slow_start) break;
      text +=
          " No worker was seen loading; capture with the child processes to "
          "see what they do, or try more num_workers.";
      break;
  }
  if (wait.slow_start) {
    text += fmt::format(
        " Starting {} workers took {} in all, against {} of loading; "
        "persistent_workers=True starts them once.",
        wait.slow_start->workers, time_text(wait.slow_start->time),
        time_text(wait.loading_time));
  }
  return {text};
}

Wording wording(const analysis::Finding& finding,
                const analysis::GilWait& wait) {
  return {fmt::format(
      "{} waiting for the GIL{}. Thread \"{}\" held it for {} of that{}. Move "
      "that work to another process, or into code that releases the GIL.",
      cost_text(finding, wait), in_place(wait.waits_at), wait.holder->name,
      share_text(wait.held, finding.lost), in_place(finding.place))};
}

Wording wording(const analysis::Finding& finding,
                const analysis::GarbageCollection& collection) {
  return {fmt::format(
      "{} {} garbage collection{}, set off mostly{}. Call gc.freeze() after "
      "start-up, raise gc.set_threshold(), or make fewer objects there.",
      cost_text(finding, collection),
      collection.idle_gpu ? "during" : "held up by",
      collection.collector == nullptr
          ? ""
          : fmt::format(" in thread \"{}\"", collection.collector->name),
      finding.place == nullptr ? " outside Python" : in_place(finding.place))};
}

Wording wording(const analysis::Finding& finding,
                const analysis::Compilation& compilation) {
  const std::string cost =
      fmt::format("{} compiling{}", cost_text(finding, compilation),
                  compilation.phases
                      ? fmt::format(" ({})", phases_text(*compilation.phases))
                      : "");
  const std::string who =
      finding.place == nullptr ? "The job" : place_text(*finding.place);
  if (compilation.recompiled_graphs == 0) {
    return {
        fmt::format("{}. {} set that off. If it is more than a warm-up, "
                    "TORCH_LOGS=recompiles tells why.",
                    cost, who)};
  }
  return {fmt::format(
      "{}. {} keeps recompiling: {} graphs at least. TORCH_LOGS=recompiles "
      "names the guard that fails; if shapes change, pass dynamic=True or pad "
      "them.",
      cost, who, compilation.recompiled_graphs)};
}

Wording wording(const analysis::Finding& finding,
                const analysis::FrequentSync& sync) {
  return {fmt::format(
      "{} because the host kept waiting for it, and so had no work queued: {} "
      "times{}. Keep values on the GPU, and call .item(), .cpu() or "
      "synchronize() less often.",
      cost_text(finding, sync), sync.count, in_place(finding.place))};
}

Wording wording(const analysis::Finding& finding,
                const analysis::TinyKernels& kernels) {
  const auto count = static_cast<Nanos>(kernels.count);
  return {fmt::format(
      "{} between tiny kernels: {} of them ran for {} each, and then the next "
      "took {} to come{}. Work on larger batches, or fuse them with "
      "torch.compile or a CUDA graph.",
      cost_text(finding, kernels), count,
      time_text(kernels.kernel_time / count), time_text(finding.lost / count),
      finding.place == nullptr
          ? ""
          : fmt::format("; {} of that is{}",
                        share_text(kernels.at_place, finding.lost),
                        in_place(finding.place)))};
}

Wording wording(const analysis::Finding& finding,
                const analysis::SlowHostCode& code) {
  return {fmt::format(
      "{} while the host was{}. Make that line cheaper, or let it run beside "
      "the GPU's work.",
      cost_text(finding, code), in_place(finding.place))};
}

}  // namespace gpuprof::report
