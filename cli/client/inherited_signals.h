// The signal settings that we need, but must not pass on to a command.
#pragma once

#include <array>
#include <csignal>

namespace gpuprof::cli {

namespace detail {

struct Disposition {
  int signal;
  bool ignored;
};

// Failed writes become errors that we can explain, and children can be waited
// for.
inline std::array<Disposition, 3> dispositions = {
    {{SIGPIPE, true}, {SIGXFSZ, true}, {SIGCHLD, false}}};

inline void swap_dispositions() {
  for (auto& [signal, ignored] : dispositions) {
    ignored = std::signal(signal, ignored ? SIG_IGN : SIG_DFL) == SIG_IGN;
  }
}

}  // namespace detail

// Once, at the start of main().
inline void override_inherited_signals() { detail::swap_dispositions(); }

// Once, in a forked child.
inline void restore_inherited_signals() { detail::swap_dispositions(); }

}  // namespace gpuprof::cli
