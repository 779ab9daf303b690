#include "lib/frameworks/frame_class.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/frame_rules.h"
#include "lib/frameworks/phase_rules.h"

namespace gpuprof::frameworks {
namespace {

template <typename Meaning>
Meaning or_none(const Meaning* meaning) {
  return meaning == nullptr ? Meaning{} : *meaning;
}

FrameClass classify_python(std::string_view name, std::string_view file) {
  const Origin origin = origin_of(file, name);
  const bool is_lightning = std::ranges::any_of(
      kLightningPackages,
      [file](std::string_view package) { return is_in_module(file, package); });
  return {
      .wait = first_match(waits::kInPython, file, name),
      .landmark =
          or_none(is_lightning ? first_match(kLightningLandmarks, file, name)
                               : first_match(kPythonLandmarks, file, name)),
      .starts =
          or_none(is_lightning ? first_match(phases::kInLightning, file, name)
                               : first_match(phases::kInPython, file, name)),
      .is_own = origin == Origin::kProject,
      .is_pytorch = origin == Origin::kPyTorch,
      .is_library = origin == Origin::kLibrary,
      .is_distributed = std::ranges::any_of(kDistributedModules,
                                            [file](std::string_view module) {
                                              return is_in_module(file, module);
                                            }),
      .is_generated = is_generated_by_inductor(file),
      .wraps_compiled = is_in_module(file, compile::kWrapperFile),
      .short_path_start = start_of_ending(
          file, origin == Origin::kProject && file.starts_with('/')
                    ? base_name(file)
                    : without_install_folder(file))};
}

FrameClass classify_by_name(FrameKind kind, std::string_view name) {
  const WaitingCall* wait = first_match(waits::kByName, name);
  const Landmark* landmark = kind == FrameKind::kRange
                                 ? first_match(kAnnotationLandmarks, name)
                                 : nullptr;
  return {
      .wait = wait != nullptr && wait->kind != WaitKind::kNone ? wait : nullptr,
      .landmark = landmark != nullptr
                      ? *landmark
                      : or_none(first_match(kNativeLandmarks, name)),
      .starts = or_none(first_match(phases::kByName, name)),
      .work = kind == FrameKind::kNative ? GpuWork::kCompute : work_of(name),
      .is_pytorch = std::ranges::any_of(
          kPyTorchNamespaces,
          [name](std::string_view scope) { return name.starts_with(scope); }),
      .is_distributed = name.starts_with(kDistributedNamespace)};
}

}  // namespace

FrameClass classify(FrameKind kind, std::string_view name,
                    std::string_view file) {
  if (kind == FrameKind::kGpu) return {.work = work_of(name)};
  if (kind == FrameKind::kMarker && name == capture::kBackwardOf) {
    return {.landmark = Landmark::kBackwardOf};
  }
  if (kind == FrameKind::kModule) return {};  // The user chose its name.
  FrameClass result = kind == FrameKind::kPython ? classify_python(name, file)
                                                 : classify_by_name(kind, name);
  result.is_distributed |=
      result.wait != nullptr && (result.wait->kind == WaitKind::kCollective ||
                                 result.wait->kind == WaitKind::kPeer);
  return result;
}

}  // namespace gpuprof::frameworks
