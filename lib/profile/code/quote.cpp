#include "lib/profile/code/quote.h"

#include <algorithm>
#include <vector>

#include "lib/profile/family.h"

namespace gpuprof::profile {
namespace {

std::vector<std::size_t> with_its_workers(const Profile& profile,
                                          const Process& process) {
  std::vector<std::size_t> family;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& other = profile.processes[i];
    if (&other == &process || is_worker_of(profile, other, process)) {
      family.push_back(i);
    }
  }
  return family;
}

}  // namespace

std::string_view quote(const Profile& profile, const Process& process,
                       const Frame* place) {
  if (place == nullptr || place->kind != Frame::Kind::kPython) return {};
  const SourceLines* lines = profile.sources.common_lines(
      with_its_workers(profile, process), place->file);
  if (lines == nullptr) return {};
  const auto line = lines->find(place->line);
  if (line == lines->end()) return {};
  const std::string_view text = line->second;
  return text.substr(std::min(text.find_first_not_of(" \t\f"), text.size()));
}

}  // namespace gpuprof::profile
