#include "lib/report/export/chrome/slices.h"

#include <algorithm>

#include "lib/report/export/chrome/names.h"
#include "lib/report/export/selection.h"

namespace gpuprof::report {

using profile::Frame;

StackSlicer::StackSlicer(const analysis::View& view,
                         const ExportOptions& options)
    : view_(view),
      options_(options),
      counted_(weighs_samples(view.options().metric)
                   ? counted_cells(view)
                   : counted_cells(with_metric(view, analysis::Metric::kWall))),
      has_slices_(view.profile().threads.size()) {
  for (std::size_t cell = 0; cell < counted_.size(); ++cell) {
    if (counted_[cell]) has_slices_[view.profile().cells[cell].thread] = true;
  }
}

void StackSlicer::slice(std::size_t thread, Part part, Nanos origin,
                        const Visitor& visit) {
  if (!has_slices(thread)) return;
  const profile::Profile& profile = view_.profile();
  const bool is_measured =
      profile.captures[view_.process_of(profile.threads[thread]).capture]
          .is_trace;
  // Viewers add times as doubles, so only whole numbers are sure to nest, and a
  // sample is not that exact anyway.
  const auto time_of = [&](Nanos time) {
    return is_measured ? origin + time
                       : (origin + time) / kMicrosecond * kMicrosecond;
  };

  // A measured call is one event, whichever lines it passes.
  const bool with_lines = options_.lines && !is_measured;

  struct Piece {
    Nanos start;
    Nanos end;
    const std::vector<std::uint32_t>* path;
    std::size_t continued;  // How many slices go on from the piece before.
  };
  std::vector<Piece> pieces;
  for (const profile::Span& span : profile.timeline.spans[thread]) {
    if (!counted_[span.cell]) continue;
    Piece piece{time_of(span.start), time_of(span.end),
                &path_of(span.cell, part, with_lines), 0};
    if (piece.end <= piece.start) continue;
    if (!pieces.empty() && pieces.back().end == piece.start) {
      piece.continued =
          std::ranges::mismatch(*piece.path, *pieces.back().path).in1 -
          piece.path->begin();
    }
    pieces.push_back(piece);
  }

  std::vector<Nanos> ends;
  for (std::size_t first = 0; first < pieces.size(); ++first) {
    const Piece& piece = pieces[first];
    ends.resize(piece.path->size());
    std::size_t last = first;
    for (std::size_t depth = ends.size(); depth > piece.continued; --depth) {
      while (last + 1 < pieces.size() && pieces[last + 1].continued >= depth) {
        ++last;
      }
      ends[depth - 1] = pieces[last].end;
    }
    for (std::size_t depth = piece.continued; depth < ends.size(); ++depth) {
      visit({whats_[(*piece.path)[depth]], piece.start, ends[depth]});
    }
  }
  paths_.clear();
}

const std::vector<std::uint32_t>& StackSlicer::path_of(std::uint32_t cell,
                                                       Part part,
                                                       bool with_lines) {
  const auto [entry, added] = paths_.try_emplace(cell);
  std::vector<std::uint32_t>& path = entry->second;
  if (!added) return path;
  const profile::Profile& profile = view_.profile();
  const profile::StackTree& tree = view_.stacks();
  for (const profile::FrameId id :
       tree.frames(view_.shown_stack(profile.cells[cell].stack))) {
    const Frame::Kind kind = tree.frame(id).kind;
    // A trace's calls of CUDA are in its stacks, and are events too.
    if (kind != Frame::Kind::kCall &&
        (kind == Frame::Kind::kRange) == (part == Part::kAnnotations)) {
      path.push_back(intern(id, with_lines));
    }
  }
  const std::string waiting =
      what_is(profile.states[profile.cells[cell].state]);
  if (!waiting.empty()) path.push_back(intern(waiting));
  return path;
}

std::uint32_t StackSlicer::intern(const std::string& what) {
  const auto [entry, added] = what_ids_.try_emplace(what, whats_.size());
  if (added) whats_.push_back(entry->first);
  return entry->second;
}

std::uint32_t StackSlicer::intern(profile::FrameId id, bool with_line) {
  const auto [entry, added] = frame_whats_.try_emplace({id, with_line});
  if (added) {
    entry->second = intern(what_is(view_.stacks().frame(id), with_line));
  }
  return entry->second;
}

}  // namespace gpuprof::report
