#pragma once

#include <string>

#include "agent/data/notice.h"

namespace gpuprof::agent {

struct Wording {
  std::string text;
  std::string fix = {};
};

// The agent words its own notices, since a released daemon knows no codes.
Wording word(const Notice& notice);

}  // namespace gpuprof::agent
