// The statements around a line of Python, as far as its stored text shows them.
#pragma once

#include <string_view>
#include <vector>

#include "lib/profile/profile.h"

namespace gpuprof::profile {

struct EnclosingLoops {
  std::vector<std::string_view>
      headers;               // As "for x in data:", innermost first.
  bool is_complete = false;  // Otherwise its function may have further ones.
};

// A line that begins a loop is in it.
EnclosingLoops enclosing_loops(const Profile& profile, std::string_view file,
                               int line);

}  // namespace gpuprof::profile
