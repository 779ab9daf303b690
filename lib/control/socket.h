#pragma once

#include <sys/un.h>

#include <string>

#include "lib/os/file.h"

namespace gpuprof::control {

inline constexpr std::string_view kDefaultSocket = "/run/gpuprofd.sock";

// Throws Error if the path does not fit.
sockaddr_un socket_address(const std::string& path);

// A non-blocking socket. Fails with errno set.
os::Fd connect_to(const std::string& path);

}  // namespace gpuprof::control
