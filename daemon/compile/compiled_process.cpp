#include "daemon/compile/compiled_process.h"

#include <algorithm>

#include "lib/base/text.h"

namespace gpuprof::compile {
namespace {

constexpr std::size_t kMaxGeneratedFiles = 4096;
constexpr std::size_t kMaxOrigins = 50'000;
// The first takes only new functions, and the second all of them.
constexpr int kSearches = 2;

std::string_view key_of(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.substr(0, name.find('.'));
}

}  // namespace

void CompiledProcess::read_state() {
  job_.begin_round();
  DynamoState state = read_dynamo_state(job_);
  if (job_.can_be_trusted()) state_ = std::move(state);
  if (origins_.empty()) return;
  // A new function may share a file that has been answered for.
  job_.begin_round();
  index_.search(job_, false);
}

void CompiledProcess::ask_for(const std::string& path) {
  const std::string_view key = key_of(path);
  if (!origins_.contains(key) &&
      origins_.size() + open_.size() < kMaxGeneratedFiles) {
    open_.try_emplace(std::string(key), 0);
  }
}

void CompiledProcess::answer_next() {
  job_.begin_round();
  const auto found = std::ranges::find_if(open_, [this](const auto& entry) {
    return index_.find(entry.first) != nullptr;
  });
  if (found == open_.end()) {
    const bool again = std::ranges::all_of(
        open_, [](const auto& entry) { return entry.second > 0; });
    if (!index_.search(job_, again)) return;
    for (auto& [key, searches] : open_) ++searches;
    std::erase_if(open_, [this](const auto& entry) {
      if (entry.second < kSearches || index_.find(entry.first) != nullptr) {
        return false;
      }
      origins_.try_emplace(entry.first);
      return true;
    });
    return;
  }

  const std::string key = found->first;
  open_.erase(found);
  std::map<int, Origin>& origins = origins_[key];
  const GraphIndex::Graph& graph = *index_.find(key);
  const auto texts =
      origin_count_ < kMaxOrigins ? read_texts(job_, graph, key) : std::nullopt;
  if (!texts || !job_.can_be_trusted()) return;
  job_.begin_round();
  auto read = in_current_lines(job_, graph.function, origins_of_calls(*texts));
  if (!job_.can_be_trusted()) return;
  origin_count_ += read.size();
  origins = std::move(read);
}

const Origin* CompiledProcess::origin_of(const std::string& path,
                                         int line) const {
  const auto file = origins_.find(key_of(path));
  if (file == origins_.end()) return nullptr;
  const auto origin = file->second.find(line);
  return origin == file->second.end() || index_.find(file->first)->is_shared
             ? nullptr
             : &origin->second;
}

}  // namespace gpuprof::compile
