#include "cli/top/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <cwchar>

#include "lib/base/error.h"
#include "lib/base/text.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <term.h>
// term.h defines these names as macros for terminal capabilities.
#undef columns
#undef lines

namespace gpuprof::top {
namespace {

constexpr short kWarningColours = 1;

Screen* current = nullptr;  // For the signal handler.

bool is_foreground() {
  const pid_t group = ::tcgetpgrp(STDIN_FILENO);
  // A terminal that does not control us has no background.
  return group < 0 || group == ::getpgrp();
}

// Bidirectional controls have no width, and some terminals reverse what
// follows.
bool reorders_text(wchar_t character) {
  return (character >= 0x202A && character <= 0x202E) ||
         (character >= 0x2066 && character <= 0x2069);
}

// Cut or padded to exactly `width` cells.
std::wstring fitted(std::string_view text, int width) {
  std::wstring wide;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const std::size_t length =
        std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool decoded = length > 0 && length <= text.size();
    if (!decoded || ::wcwidth(character) < 0 || reorders_text(character)) {
      character = L'?';
    }
    text.remove_prefix(decoded ? length : 1);
    if (::wcwidth(character) > width) break;
    width -= ::wcwidth(character);
    wide += character;
  }
  return wide.append(width, L' ');
}

attr_t attributes_of(Line::Style style) {
  switch (style) {
    case Line::Style::kStrong:
      return A_BOLD;
    case Line::Style::kBar:
      return A_REVERSE;
    case Line::Style::kWarning:
      return A_BOLD | COLOR_PAIR(kWarningColours);
    default:
      return A_NORMAL;
  }
}

int translated(int key) {
  switch (key) {
    case KEY_UP:
      return kUp;
    case KEY_DOWN:
      return kDown;
    case KEY_LEFT:
    case KEY_BTAB:
      return kLeft;
    case KEY_RIGHT:
      return kRight;
    case KEY_PPAGE:
      return kPageUp;
    case KEY_NPAGE:
      return kPageDown;
    case KEY_HOME:
      return kHome;
    default:
      return key < KEY_MIN ? key : 0;
  }
}

}  // namespace

bool has_terminal() {
  int status = 0;
  if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0 ||
      !is_foreground() || ::setupterm(nullptr, STDOUT_FILENO, &status) != OK) {
    return false;
  }
  const bool can_address = cursor_address != nullptr;
  ::del_curterm(cur_term);
  return can_address;
}

void prepare_terminal() {
  // Containers often name no locale, or one that they lack.
  const char* locale = std::setlocale(LC_CTYPE, "");
  if (locale == nullptr || std::string_view(locale) == "C") {
    std::setlocale(LC_CTYPE, "C.UTF-8");
  }
  // ncurses' handler could interrupt the sampler. size() asks instead.
  sigset_t resized;
  ::sigemptyset(&resized);
  ::sigaddset(&resized, SIGWINCH);
  ::pthread_sigmask(SIG_BLOCK, &resized, nullptr);
}

Screen::Screen() {
  const std::lock_guard lock(mutex_);
  current = this;
  // Before ncurses starts, which then leaves this signal alone.
  struct sigaction action {};
  action.sa_handler = suspend;
  action.sa_flags = SA_NODEFER;
  ::sigaction(SIGTSTP, &action, &previous_);
  if (::newterm(nullptr, stdout, stdin) == nullptr) {
    ::sigaction(SIGTSTP, &previous_, nullptr);
    throw Error(ErrorCode::kFailed, "cannot use this terminal",
                "set TERM=dumb for plain text");
  }
  ::cbreak();
  ::noecho();
  ::keypad(stdscr, true);
  ::nodelay(stdscr, true);
  ::set_escdelay(50);
  ::curs_set(0);
  if (std::getenv("NO_COLOR") == nullptr && ::start_color() == OK &&
      ::use_default_colors() == OK) {
    ::init_pair(kWarningColours, COLOR_YELLOW, -1);
  }
}

Screen::~Screen() {
  const std::lock_guard lock(mutex_);
  if (!::isendwin()) ::endwin();
  ::sigaction(SIGTSTP, &previous_, nullptr);
}

// The SignalWatcher raises the signal on its own thread, between two of its own
// statements, so this may lock. The next draw() takes the terminal back.
void Screen::suspend(int signal) {
  const std::lock_guard lock(current->mutex_);
  if (!::isendwin()) ::endwin();
  struct sigaction ours {};
  ::sigaction(signal, &current->previous_, &ours);
  ::raise(signal);
  ::sigaction(signal, &ours, nullptr);
}

Screen::Size Screen::size() {
  const std::lock_guard lock(mutex_);
  winsize size{};
  if (is_foreground() && ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 &&
      ::is_term_resized(size.ws_row, size.ws_col)) {
    ::resizeterm(size.ws_row, size.ws_col);
    ::clearok(curscr, true);
  }
  return {static_cast<std::size_t>(LINES), static_cast<std::size_t>(COLS)};
}

void Screen::draw(const Lines& lines) {
  const std::lock_guard lock(mutex_);
  if (!is_foreground()) return;
  ::werase(stdscr);
  int row = 0;
  for (const Line& line : lines) {
    if (row == LINES) break;
    ::wattrset(stdscr, static_cast<int>(attributes_of(line.style)));
    ::mvwaddwstr(stdscr, row++, 0, fitted(line.text, COLS).c_str());
  }
  ::wrefresh(stdscr);
}

std::optional<int> Screen::await_key(Nanos timeout) {
  const auto next_key = [this]() -> std::optional<int> {
    const std::lock_guard lock(mutex_);
    const int key = ::isendwin() ? ERR : ::wgetch(stdscr);
    return key == ERR ? std::nullopt : std::optional(translated(key));
  };
  if (const auto key = next_key()) return key;
  // In the background, do not read: the input is meant for the shell.
  pollfd input{STDIN_FILENO, static_cast<short>(is_foreground() ? POLLIN : 0),
               0};
  ::poll(&input, 1, static_cast<int>(timeout / kMillisecond));
  if ((input.revents & ~POLLIN) != 0) return kHangUp;
  return next_key();
}

Lines wrapped(const Line& line, std::size_t columns, std::size_t most) {
  Lines result = {{"", line.style}};
  for (const std::string_view word : split(line.text, " ")) {
    // Bytes are never fewer than cells.
    if (result.size() < most && !result.back().text.empty() &&
        result.back().text.size() + word.size() > columns) {
      result.push_back({"  ", line.style});
    }
    result.back().text.append(word).append(" ");
  }
  return result;
}

}  // namespace gpuprof::top
