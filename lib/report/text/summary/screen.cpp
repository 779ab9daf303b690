#include "lib/report/text/summary/screen.h"

#include <algorithm>
#include <sstream>

namespace gpuprof::report {

void Screen::add(Importance importance, std::size_t least_lines,
                 const std::function<void(Output&)>& print) {
  std::string text;
  Output output(&text);
  print(output);
  output.flush();
  Part& part = parts_.emplace_back(Part{importance, least_lines, {}});
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) part.lines.push_back(line);
}

std::size_t Screen::line_count() const {
  std::size_t count = 0;
  for (const Part& part : parts_) count += part.lines.size();
  return count;
}

void Screen::fit(std::size_t most_lines) {
  for (const Importance importance :
       {Importance::kDetail, Importance::kContext, Importance::kBreakdown,
        Importance::kFinding}) {
    const auto spare_lines = [importance](const Part& part) {
      return part.importance == importance
                 ? part.lines.size() -
                       std::min(part.lines.size(), part.least_lines)
                 : 0;
    };
    while (line_count() > most_lines) {
      // Of equals, the last.
      Part& longest = *std::max_element(
          parts_.rbegin(), parts_.rend(), [&](const Part& a, const Part& b) {
            return spare_lines(a) < spare_lines(b);
          });
      if (spare_lines(longest) == 0) break;
      longest.lines.pop_back();
      if (!longest.lines.empty() && longest.lines.back().empty()) {
        longest.lines.pop_back();
      }
    }
    for (auto part = parts_.rbegin();
         part != parts_.rend() && line_count() > most_lines; ++part) {
      if (part->importance == importance) part->lines.clear();
    }
  }
}

void Screen::write(Output& output) const {
  for (const Part& part : parts_) {
    for (const std::string& line : part.lines) output.print("{}\n", line);
  }
}

}  // namespace gpuprof::report
