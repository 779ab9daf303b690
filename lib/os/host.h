#pragma once

#include <sys/utsname.h>

#include <string>

#include "lib/base/text.h"

namespace gpuprof::os {

inline std::string host_name() {
  utsname system{};
  ::uname(&system);
  return valid_utf8(system.nodename);
}

}  // namespace gpuprof::os
