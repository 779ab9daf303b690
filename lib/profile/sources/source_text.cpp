#include "lib/profile/sources/source_text.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace gpuprof::profile {
namespace {

// No recorder writes this much, but a crafted file could.
constexpr std::size_t kMaxSourceBytes = 128 << 20;
constexpr std::size_t kMapEntryBytes = 64;

}  // namespace

bool Sources::has_room_for(std::size_t bytes) {
  bytes_ += kMapEntryBytes + bytes;
  return bytes_ <= kMaxSourceBytes;
}

void Sources::assign(std::size_t process, std::string_view file,
                     Digest digest) {
  auto known = files_.find(file);
  if (known == files_.end()) {
    if (!has_room_for(sizeof(File) + file.size())) return;
    known = files_.try_emplace(std::string(file)).first;
  }
  std::map<std::size_t, Digest>& by_process = known->second.by_process;
  if (by_process.contains(process) || has_room_for(0)) {
    by_process[process] = digest;
  } else {
    is_partial_ = true;
  }
}

void Sources::add_line(std::string_view file, Digest digest, int number,
                       std::string text) {
  const auto known = files_.find(file);
  if (digest == 0 || known == files_.end()) return;
  const SourceLines* lines = known->second.text(digest);
  if ((lines == nullptr || !lines->contains(number)) &&
      has_room_for(text.size())) {
    known->second.texts[digest].emplace(number, std::move(text));
  }
}

void Sources::add_loop(std::string_view file, Digest digest, int first,
                       int last) {
  const auto known = files_.find(file);
  if (digest != 0 && known != files_.end() && has_room_for(0)) {
    known->second.loops[digest][first] = last;
  }
}

const SourceLoops* Sources::loops(std::size_t process,
                                  std::string_view file) const {
  const File* known = find(file);
  if (known == nullptr || !known->by_process.contains(process)) return nullptr;
  const auto found = known->loops.find(known->by_process.at(process));
  return found == known->loops.end() ? nullptr : &found->second;
}

const SourceLines* Sources::File::text(Digest digest) const {
  const auto found = texts.find(digest);
  return found == texts.end() ? nullptr : &found->second;
}

const Sources::File* Sources::find(std::string_view file) const {
  const auto found = files_.find(file);
  return found == files_.end() ? nullptr : &found->second;
}

const SourceLines* Sources::lines(std::size_t process,
                                  std::string_view file) const {
  const File* known = find(file);
  if (known == nullptr) return nullptr;
  const auto digest = known->by_process.find(process);
  return digest == known->by_process.end() ? nullptr
                                           : known->text(digest->second);
}

const SourceLines* Sources::common_lines(std::string_view file) const {
  const File* known = find(file);
  if (known == nullptr || known->by_process.empty() || is_partial_) {
    return nullptr;
  }
  const Digest first = known->by_process.begin()->second;
  const bool agree = std::ranges::all_of(
      known->by_process,
      [first](const auto& entry) { return entry.second == first; });
  return agree ? known->text(first) : nullptr;
}

const SourceLines* Sources::common_lines(std::span<const std::size_t> processes,
                                         std::string_view file) const {
  const File* known = find(file);
  if (known == nullptr || is_partial_) return nullptr;
  std::optional<Digest> common;
  for (const std::size_t process : processes) {
    const auto digest = known->by_process.find(process);
    if (digest == known->by_process.end()) continue;
    if (common.value_or(digest->second) != digest->second) return nullptr;
    common = digest->second;
  }
  return known->text(common.value_or(0));
}

}  // namespace gpuprof::profile
