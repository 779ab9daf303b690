#include "daemon/compile/current_lines.h"

#include <algorithm>
#include <optional>
#include <set>

#include "lib/base/text.h"
#include "lib/cpython/builtins/builtins.h"
#include "lib/frameworks/compile/scan.h"

namespace gpuprof::compile {
namespace {

using frameworks::compile::CallOrigin;
using frameworks::compile::TracedLine;
using frameworks::compile::trimmed;

constexpr frameworks::ModuleAttribute kLineCache = {"linecache", "cache"};
constexpr std::size_t kMaxCachedFiles = 4096;
constexpr std::size_t kMaxFileLines = 20'000;

class CachedFile {
 public:
  CachedFile(sampling::JobObjects& job, Address entry) {
    constexpr std::size_t kLinesField = 2;
    if (job->length(entry) != 4) return;
    const std::vector<Address> fields = job->tuple_items(entry);
    if (fields.size() != 4 ||
        job->length(fields[kLinesField]) > kMaxFileLines) {
      return;
    }
    for (const Address line :
         list_tail(*job, fields[kLinesField], kMaxFileLines)) {
      const auto text = job->string(line);
      lines_.push_back(text ? text->utf8 : "");
    }
    index();
  }

  bool has_in_place(const TracedLine& traced) const {
    return traced.line > 0 && traced.line <= std::ssize(lines_) &&
           trimmed(lines_[traced.line - 1]) == traced.text &&
           is_in_function(traced.line, traced.function);
  }

  // Zero unless just one line of such a function has its text.
  int only_line_like(const TracedLine& traced) const {
    const auto found = by_text_.find(traced.text);
    if (found == by_text_.end()) return 0;
    const auto fits = [&](int line) {
      return is_in_function(line, traced.function);
    };
    return std::ranges::count_if(found->second, fits) == 1
               ? *std::ranges::find_if(found->second, fits)
               : 0;
  }

  std::string_view function_name(int line) const {
    if (line <= 0 || line > std::ssize(lines_)) return {};
    const int definition = definitions_[line - 1];
    return definition == 0 ? std::string_view()
                           : defined_by(lines_[definition - 1]);
  }

  // Where the function around a line begins, with its decorators.
  int function_line(int line) const {
    if (line <= 0 || line > std::ssize(lines_)) return 0;
    int first = definitions_[line - 1];
    while (first > 1 && trimmed(lines_[first - 2]).starts_with('@')) --first;
    return first;
  }

  // Likewise for a code object, whose first line may be a decorator's.
  int function_line(const sampling::JobFunction& function) const {
    const std::string_view name =
        frameworks::compile::source_name(function.name);
    for (int line = std::max(function.first_line, 1);
         line <= std::ssize(lines_); ++line) {
      if (is_in_function(line, name)) return function_line(line);
    }
    return 0;
  }

 private:
  static std::string_view defined_by(std::string_view line) {
    line = trimmed(line);
    if (line.starts_with("async ")) line = trimmed(line.substr(6));
    return line.starts_with("def ")
               ? frameworks::compile::first_word(trimmed(line.substr(4)))
               : std::string_view();
  }

  void index() {
    std::vector<std::pair<std::size_t, int>> open;  // Indentation and line.
    for (const std::string& line : lines_) {
      const int number = static_cast<int>(definitions_.size()) + 1;
      const std::string_view text = trimmed(line);
      const std::size_t indent = line.find_first_not_of(" \t");
      // A bracket may end the function's own header.
      if (!text.empty() && text[0] != '#' && text[0] != ')') {
        while (!open.empty() && open.back().first >= indent) open.pop_back();
      }
      if (!defined_by(text).empty()) open.emplace_back(indent, number);
      definitions_.push_back(open.empty() ? 0 : open.back().second);
      by_text_[std::string(text)].push_back(number);
    }
  }

  // Such as "<lambda>" have no definition to compare with.
  bool is_in_function(int line, std::string_view name) const {
    return name.starts_with('<') || function_name(line) == name;
  }

  std::vector<std::string> lines_;
  std::vector<int> definitions_;  // For each line, that of the `def` around it.
  std::map<std::string, std::vector<int>> by_text_;
};

class LineFinder {
 public:
  LineFinder(sampling::JobObjects& job, const sampling::JobFunction& function)
      : job_(job), function_(function) {
    auto entries = job.entries(job.global(kLineCache));
    entries.resize(std::min(entries.size(), kMaxCachedFiles));
    for (const auto& entry : entries) {
      cached_[job.text(entry.key)] = entry.value;
    }
  }

  // Call it for all of a graph's lines before any is looked for.
  void note(const TracedLine& traced) {
    if (!file_at(current_path(traced.file)).has_in_place(traced)) {
      changed_.insert(traced.file);
    }
  }

  std::optional<SourceLine> find(const TracedLine& traced) {
    if (traced.text.empty()) return std::nullopt;
    const std::string& path = current_path(traced.file);
    const CachedFile& file = file_at(path);
    // In a changed file, a line may have moved to where its double was.
    const int line = changed_.contains(traced.file)
                         ? file.only_line_like(traced)
                         : traced.line;
    if (line == 0) return std::nullopt;
    return SourceLine{
        path, traced.function, line,
        traced.function.starts_with('<') ? 0 : file.function_line(line)};
  }

  // Whether a traceback that begins here began in another function.
  bool is_foreign(const SourceLine& outermost) {
    return outermost.file == function_.file && outermost.function_line != 0 &&
           outermost.function_line !=
               file_at(function_.file).function_line(function_);
  }

 private:
  // The same path, or else the only one with its file name, or else the
  // compiled function's own.
  const std::string& current_path(const std::string& path) {
    const auto [entry, is_new] = paths_.try_emplace(path, path);
    if (!is_new || cached_.contains(path)) return entry->second;
    const auto has_its_name = [&](const auto& cached) {
      return base_name(cached.first) == base_name(path);
    };
    entry->second = std::ranges::count_if(cached_, has_its_name) == 1
                        ? std::ranges::find_if(cached_, has_its_name)->first
                        : function_.file;
    return entry->second;
  }

  const CachedFile& file_at(const std::string& path) {
    const auto cached = cached_.find(path);
    return files_
        .try_emplace(path, job_, cached == cached_.end() ? 0 : cached->second)
        .first->second;
  }

  sampling::JobObjects& job_;
  const sampling::JobFunction& function_;
  std::map<std::string, Address> cached_;
  std::map<std::string, std::string> paths_;
  std::map<std::string, CachedFile> files_;
  std::set<std::string> changed_;
};

Origin current_origin(const CallOrigin& call, LineFinder& finder) {
  Origin origin{.is_fused = call.is_fused, .kernel = call.kernel};
  // The callers of a line that is lost are still right.
  for (const TracedLine& traced : call.traceback) {
    auto line = finder.find(traced);
    if (!line) break;
    origin.stack.push_back(std::move(*line));
  }
  for (const TracedLine& traced : call.fused_with) {
    if (auto line = finder.find(traced)) {
      origin.fused_with.push_back(std::move(*line));
    }
  }
  return origin;
}

}  // namespace

std::string function_around(sampling::JobObjects& job, const std::string& file,
                            int line) {
  const Address entry = job.value_in(job.entries(job.global(kLineCache)), file);
  return std::string(CachedFile(job, entry).function_name(line));
}

std::map<int, Origin> in_current_lines(sampling::JobObjects& job,
                                       const sampling::JobFunction& function,
                                       const std::map<int, CallOrigin>& calls) {
  LineFinder finder(job, function);
  for (const auto& [number, call] : calls) {
    for (const TracedLine& traced : call.traceback) finder.note(traced);
    for (const TracedLine& traced : call.fused_with) finder.note(traced);
  }
  std::map<int, Origin> origins;
  for (const auto& [number, call] : calls) {
    Origin origin = current_origin(call, finder);
    if (origin.stack.empty()) continue;
    if (call.has_callers && finder.is_foreign(origin.stack.front())) return {};
    origins[number] = std::move(origin);
  }
  return origins;
}

}  // namespace gpuprof::compile
