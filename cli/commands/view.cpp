#include <cstdlib>
#include <filesystem>

#include "cli/client/child.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/profile/open.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

// In the working directory, since the capture's may not be ours to write in.
std::string default_page(std::string_view file) {
  std::string_view name = base_name(file);
  for (const std::string_view extension : {".gz", ".json", ".gpuprof"}) {
    if (name.ends_with(extension)) name.remove_suffix(extension.size());
  }
  return fmt::format("{}.html", name);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// One entry of $BROWSER, in which %s may stand for the page.
std::vector<std::string> browser_command(std::string_view entry,
                                         const std::string& page) {
  std::vector<std::string> command;
  for (const std::string_view word : split(entry, " ")) {
    std::string& text = command.emplace_back(word);
    if (const std::size_t at = text.find("%s"); at != text.npos) {
      text.replace(at, 2, page);
    }
  }
  if (entry.find("%s") == entry.npos) command.push_back(page);
  return command;
}

void open_in_browser(const std::string& page) {
  const bool has_display =
      !variable("DISPLAY").empty() || !variable("WAYLAND_DISPLAY").empty();
  std::vector<std::string_view> entries = split(variable("BROWSER"), ":");
  if (has_display) entries.emplace_back("xdg-open");
  std::string why = "there is no display";
  for (const std::string_view entry : entries) {
    try {
      Child browser(browser_command(entry, page), {});
      browser.release();
      // Without a display it may need the terminal. With one, it may stay open.
      const int status = has_display ? 0 : browser.wait();
      if (status == 0) return;
      why = fmt::format("{} exited with status {}", entry, status);
    } catch (const Error& error) {
      why = error.cause();
    }
  }
  report::print_note(fmt::format(
      "Not opened: {}. The file stands alone, so open it in any browser.",
      why));
}

}  // namespace

int view_command(const Arguments& arguments) {
  const std::string page = arguments.output.empty()
                               ? default_page(arguments.files.front())
                               : arguments.output;
  std::error_code ignored;
  for (const std::string& file : arguments.files) {
    if (std::filesystem::equivalent(file, page, ignored)) {
      throw Error(ErrorCode::kUsage,
                  fmt::format("the page would overwrite the capture {}", file),
                  "pass -o with another name");
    }
  }

  const profile::Profile profile = profile::open_files(
      arguments.files, {.range = arguments.view.range, .memory_events = true});
  report::print_warnings(profile.notices);
  const analysis::View view(profile, arguments.view);
  report::warn_if_no_events(view);
  export_to(page, *choose_format("html", page), view, arguments.exporting);
  if (page == "-") return kDone;

  const std::string path = std::filesystem::absolute(page);
  report::Output output;
  output.print("{}\n", printable(path));
  output.flush();
  if (!arguments.no_open) open_in_browser(path);
  return kDone;
}

}  // namespace gpuprof::cli
