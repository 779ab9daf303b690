#include "lib/analysis/memory/site_facts.h"

#include "lib/base/bytes.h"
#include "lib/frameworks/memory_names.h"

namespace gpuprof::analysis {

SiteFacts site_facts(const Profile& profile, StackId stack) {
  using frameworks::Landmark;
  SiteFacts facts;
  const Frame* innermost = nullptr;
  std::vector<FrameId> frames;
  bool in_forward_stack = false;
  for (const FrameId id : profile.stacks.frames(stack)) {
    const Frame& frame = profile.stacks.frame(id);
    in_forward_stack = frame.traits.is_of_forward_stack(in_forward_stack);
    if (!in_forward_stack && frame.kind != Frame::Kind::kModule &&
        frame.kind != Frame::Kind::kOperator &&
        frame.kind != Frame::Kind::kRange) {
      frames.push_back(id);
    }
  }
  for (auto id = frames.rbegin(); id != frames.rend(); ++id) {
    const Frame& frame = profile.stacks.frame(*id);
    facts.code_hash = hash_of(facts.code_hash, *id + 1);
    if (frame.kind != Frame::Kind::kPython) continue;
    if (innermost == nullptr) innermost = &frame;
    // As in a recursion, or a comprehension and its function.
    const bool is_repeat = !facts.path.empty() &&
                           facts.path.back()->line == frame.line &&
                           facts.path.back()->file == frame.file;
    if (frame.traits.is_own && !is_repeat) facts.path.push_back(&frame);
    const Landmark landmark = frame.traits.landmark;
    // A program may do all its work while its own module is being imported.
    facts.in_start_up |=
        (landmark == Landmark::kImport && facts.path.empty()) ||
        landmark == Landmark::kDynamo || landmark == Landmark::kInductorEntry;
    facts.in_update |=
        landmark == Landmark::kBackward || landmark == Landmark::kOptimizerStep;
    facts.in_model_load |= frameworks::loads_model(frame.file, frame.name);
    facts.in_module |= frameworks::kModuleCall.is(frame.file, frame.name);
  }
  if (facts.path.empty()) facts.path.push_back(innermost);
  return facts;
}

PoolSites::PoolSites(const Profile& profile, const MemoryPool& of) : pool(&of) {
  sites.reserve(of.sites.size());
  for (const MemorySite& site : of.sites) {
    sites.push_back(site_facts(profile, site.stack));
  }
}

}  // namespace gpuprof::analysis
