// Which line became which when a file was edited. A capture holds no source, so
// the evidence is the lines' order, their distances and what they call.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpuprof::diff {

// What was seen of one line, or of one function.
struct Sighting {
  double times = 0;
  std::map<std::string, double> callees;  // How many of those times.
};

// By line number.
using Sightings = std::map<int, Sighting>;

// Pairs of a line from before and one from after. `shift` is how far the code
// above them has moved.
std::vector<std::pair<int, int>> align(const Sightings& before,
                                       const Sightings& after, int shift);

}  // namespace gpuprof::diff
