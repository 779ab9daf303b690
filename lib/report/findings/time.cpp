// Lost time in words: what it cost, at which line, and what to try.
#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/report/findings/cost.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

std::string_view host_code_advice(const analysis::Finding& finding,
                                  analysis::Phase in_pytorch) {
  switch (in_pytorch) {
    case analysis::Phase::kForward:
    case analysis::Phase::kBackward:
      return "The host launches kernels more slowly than the GPU runs them. "
             "Work on larger batches, or use torch.compile or a CUDA graph.";
    case analysis::Phase::kOptimizer:
      return "Pass fused=True to the optimizer, or work on larger batches.";
    default:
      return is_at_own_line(finding) ? "Make that line cheaper, or let it run "
                                       "beside the GPU's work."
                                     : "";
  }
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::GilWait& wait) {
  return {
      fmt::format(
          "{} waiting for the GIL{}. Thread \"{}\" held it for {} of that{}.",
          cost_text(finding, wait), in_place(wait.waits_at), wait.holder->name,
          share_text(wait.held, finding.lost), in_place(finding.place)),
      "Move that work to another process, or into code that releases the GIL."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::GarbageCollection& collection) {
  return {fmt::format("{} {} garbage collection{}, set off mostly{}.",
                      cost_text(finding, collection),
                      collection.idle_gpu ? "during" : "held up by",
                      collection.collector == nullptr
                          ? ""
                          : fmt::format(" in thread \"{}\"",
                                        collection.collector->name),
                      finding.place == nullptr ? " outside Python"
                                               : in_place(finding.place)),
          "Call gc.freeze() after start-up, raise gc.set_threshold(), or make "
          "fewer objects there."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::FrequentSync& sync) {
  return {fmt::format("{} because the host kept waiting for it, and so had no "
                      "work queued: {} times{}.",
                      cost_text(finding, sync), sync.count,
                      in_place(finding.place)),
          "Keep values on the GPU, and call .item(), .cpu() or synchronize() "
          "less often."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::TinyKernels& kernels) {
  const auto count = static_cast<Nanos>(kernels.count);
  return {
      fmt::format("{} between tiny kernels: {} of them ran for {} each, and "
                  "then the next "
                  "took {} to come{}.",
                  cost_text(finding, kernels), count,
                  time_text(kernels.kernel_time / count),
                  time_text(finding.lost / count),
                  finding.place == nullptr
                      ? ""
                      : fmt::format("; {} of that is{}",
                                    share_text(kernels.at_place, finding.lost),
                                    in_place(finding.place))),
      "Work on larger batches, or fuse them with torch.compile or a CUDA "
      "graph."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::PageableUploads& uploads) {
  return {
      fmt::format("GPU {} computed nothing for {} because of uploads from "
                  "pageable memory, which the host waits for: {} of {} each{}.",
                  uploads.idle_gpu.value_or(0), lost_share_text(finding),
                  uploads.count, bytes_text(uploads.bytes / uploads.count),
                  in_place(finding.place)),
      "Keep that data in pinned memory (pin_memory=True for a DataLoader, or "
      "Tensor.pin_memory() once) and pass non_blocking=True, or upload less."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::SlowHostCode& code) {
  const bool in_phase = code.in_pytorch == analysis::Phase::kForward ||
                        analysis::is_training(code.in_pytorch);
  return {fmt::format("{} while the host was{}{}.", cost_text(finding, code),
                      in_place(finding.place),
                      in_phase ? fmt::format(", in the phase {}",
                                             analysis::name_of(code.in_pytorch))
                               : ""),
          std::string(host_code_advice(finding, code.in_pytorch))};
}

}  // namespace gpuprof::report
