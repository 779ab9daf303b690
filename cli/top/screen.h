// The terminal. Only screen.cpp sees ncurses and its macros.
#pragma once

#include <csignal>
#include <mutex>
#include <optional>

#include "cli/top/line.h"
#include "lib/os/clock.h"

namespace gpuprof::top {

// Whether we are in the foreground of a terminal that can address its cursor.
bool has_terminal();

// It sets the locale and the signal mask. So call it before any thread is
// started, and after a command has been forked.
void prepare_terminal();

// Besides these, a key is its ASCII code.
enum Key {
  kUp = 256,
  kDown,
  kLeft,
  kRight,
  kPageUp,
  kPageDown,
  kHome,
  kHangUp
};

// Has the terminal while it lives, except during Ctrl-Z and in the background.
// There can be one, and it needs a SignalWatcher.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  struct Size {
    std::size_t rows = 0;
    std::size_t columns = 0;
  };
  // Follows the terminal's.
  Size size();

  // Cuts what does not fit. Only what has changed is sent to the terminal.
  void draw(const Lines& lines);

  std::optional<int> await_key(Nanos timeout);

 private:
  static void suspend(int signal);

  std::mutex mutex_;  // Of ncurses.
  struct sigaction previous_ {};
};

// Breaks a line at spaces, into `most` lines at most.
Lines wrapped(const Line& line, std::size_t columns, std::size_t most);

}  // namespace gpuprof::top
