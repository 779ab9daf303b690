#include "lib/report/json/json_compiled.h"

#include <array>

#include "lib/profile/code/quote.h"

namespace gpuprof::report {
namespace {

using analysis::CompiledCode;

Json function_json(const CompiledCode::Function& function) {
  constexpr std::array kGuardKinds = {"other", "shape", "value"};
  const analysis::Recompiles& recompiles = function.recompiles;
  Json guard = place_of(recompiles.guard_line);
  guard["kind"] = kGuardKinds[static_cast<std::size_t>(recompiles.guard_kind)];
  guard["text"] = recompiles.guard;
  Json entry = place_of(recompiles.function);
  entry.update({{"compiles",
                 recompiles.compiles == 0 ? Json() : Json(recompiles.compiles)},
                {"hit_limit", function.hit_limit},
                {"eager_us", microseconds(function.eager.host)},
                {"eager_gpu_us", microseconds(function.eager.gpu)},
                {"guard", std::move(guard)}});
  return entry;
}

Json fused_kernel_json(const CompiledCode::Kernel& kernel) {
  Json others = Json::array();
  for (const profile::Frame* line : kernel.other_lines) {
    others.push_back(place_of(line));
  }
  Json entry = place_of(kernel.line);
  entry.update({{"kernel", kernel.name},
                {"time_us", microseconds(kernel.time.host)},
                {"gpu_us", microseconds(kernel.time.gpu)},
                {"fused_with", std::move(others)}});
  return entry;
}

}  // namespace

Json compiled_of(const analysis::View& view,
                 std::span<const CompiledCode> all) {
  Json list = Json::array();
  for (const CompiledCode& code : all) {
    const profile::Process& process = view.profile().processes[code.process];
    Json functions = Json::array();
    for (const CompiledCode::Function& function : code.functions) {
      functions.push_back(function_json(function));
    }
    Json breaks = Json::array();
    for (const CompiledCode::GraphBreak& one : code.breaks) {
      breaks.emplace_back(place_of(one.place))
          .update({{"source", quote(view.profile(), process, one.place)},
                   {"reason", one.reason},
                   {"skips_function", one.skips_function}});
    }
    Json kernels = Json::array();
    for (const CompiledCode::Kernel& kernel : code.fused_kernels) {
      kernels.push_back(fused_kernel_json(kernel));
    }
    list.push_back({{"rank", to_json(process.rank)},
                    {"pid", process.pid},
                    {"generated_us", microseconds(code.generated.host)},
                    {"generated_gpu_us", microseconds(code.generated.gpu)},
                    {"with_line_us", microseconds(code.with_line.host)},
                    {"with_line_gpu_us", microseconds(code.with_line.gpu)},
                    {"functions", std::move(functions)},
                    {"graph_breaks", std::move(breaks)},
                    {"fused_kernels", std::move(kernels)}});
  }
  return list;
}

}  // namespace gpuprof::report
