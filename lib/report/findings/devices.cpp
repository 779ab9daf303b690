// A GPU that is not well, in words.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "lib/report/findings/wordings.h"
#include "lib/report/words/devices/health.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

struct KnownXid {
  std::uint32_t number;
  std::string_view meaning;
  bool is_of_program = false;  // Mostly, rather than of the hardware.
};

constexpr auto kKnownXids = std::to_array<KnownXid>({
    {13, "an exception in a kernel", true},
    {31, "an illegal memory access", true},
    {43, "a program's fault stopped it", true},
    {45, "a program was ended while it ran", true},
    {48, "an ECC error that cannot be corrected"},
    {63, "a memory row is to be remapped"},
    {64, "a memory row could not be remapped"},
    {74, "an NVLink error"},
    {79, "it has fallen off the bus"},
    {92, "many corrected ECC errors"},
    {94, "a contained memory error"},
    {95, "an uncontained memory error"},
    {119, "its system processor timed out"},
    {120, "an error of its system processor"},
});

Wording xid_wording(const profile::DeviceHealth& health) {
  std::vector<std::string> errors;
  bool is_of_program = true;
  for (const auto& [number, count] : health.xids) {
    const auto* known =
        std::ranges::find(kKnownXids, number, &KnownXid::number);
    const bool is_known = known != kKnownXids.end();
    is_of_program &= is_known && known->is_of_program;
    errors.push_back(is_known
                         ? fmt::format("Xid {} ({})", number, known->meaning)
                         : fmt::format("Xid {}", number));
  }
  return {
      fmt::format("reported {}.", fmt::join(errors, " and ")),
      is_of_program
          ? "The kernel's log names the process; compute-sanitizer finds the "
            "access."
          : "The kernel's log has the details. Move the job, and have that GPU "
            "checked."};
}

Wording problem_wording(const analysis::GpuHealth& details) {
  using Problem = analysis::GpuHealth::Problem;
  const profile::DeviceHealth& health = details.gpu->use.health;
  switch (details.problem) {
    case Problem::kLost:
      return {"has fallen off the bus.",
              "Look for Xid 79 in the kernel's log, and restart that host."};
    case Problem::kXid:
      return xid_wording(health);
    case Problem::kThrottled:
      return {
          fmt::format(
              "was {}.{}", throttling_text(health),
              details.is_alone
                  ? " The GPUs of other ranks were not, and a job runs at the "
                    "pace of its slowest."
                  : ""),
          std::string(advice_on_throttling(health))};
    case Problem::kNarrowLink:
      return {
          fmt::format(
              "has a PCIe link of {} lanes, where it and its slot allow {}.",
              health.pcie_width.value_or(0), health.max_pcie_width.value_or(0)),
          "That slows copies, and collectives that do not use NVLink. Have the "
          "card or "
          "its riser reseated."};
    case Problem::kEcc:
      break;
  }
  return {fmt::format(
              "has had {} that could not be corrected, since its driver was "
              "loaded.",
              counted(health.uncorrected_ecc_errors.value_or(0), "ECC error")),
          "See `nvidia-smi -q -d ECC,ROW_REMAPPER`, and reset that GPU between "
          "jobs."};
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::GpuHealth& health) {
  Wording words = problem_wording(health);
  words.cause = fmt::format(
      "{}{} {}", health.gpu->uuid,
      finding.process->is_remote ? " on " + finding.process->host : "",
      words.cause);
  return words;
}

}  // namespace gpuprof::report
