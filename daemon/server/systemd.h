// What gpuprofd does differently when systemd has started it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/os/file.h"

namespace gpuprof::server {

// To stderr: with priorities if that is the journal, otherwise with times.
void start_logging();

// The error that ends the daemon.
void print_failure(std::string_view cause, std::string_view fix);

// The listening sockets of socket activation. Throws Error if one is of
// another kind. Call it once, before any thread starts.
std::vector<os::Fd> inherited_sockets();

void notify_ready(std::string_view status);
void notify_reloading();
void notify_stopping();
void notify_alive();

// How often systemd should hear notify_alive(), if it watches.
std::optional<Nanos> watchdog_interval();

}  // namespace gpuprof::server
