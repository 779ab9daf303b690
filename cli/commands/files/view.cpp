#include <cstdlib>
#include <filesystem>

#include "cli/client/child.h"
#include "cli/commands/commands.h"
#include "cli/commands/files/formats.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/selection.h"
#include "lib/base/text.h"
#include "lib/profile/open.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct ViewFlags {
  InputFlags input;
  bool no_open = false;
  std::string output;

  void declare(FlagSet& set) {
    input.declare(set);
    set.flag("--no-open", "Only write the page", no_open);
    declare_output(set, "The page (default: the first file's name, with .html)",
                   output);
  }
};

// In the working directory, since the capture's may not be ours to write in.
std::string default_page(std::string_view file) {
  std::string_view name = base_name(file);
  for (const std::string_view extension :
       {".gz", ".json", ".pickle", ".gpuprof"}) {
    if (name.ends_with(extension)) name.remove_suffix(extension.size());
  }
  return fmt::format("{}.html", name);
}

std::string_view environment_variable(const char* name) {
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
  const bool has_display = !environment_variable("DISPLAY").empty() ||
                           !environment_variable("WAYLAND_DISPLAY").empty();
  std::vector<std::string_view> entries =
      split(environment_variable("BROWSER"), ":");
  if (has_display) entries.emplace_back("xdg-open");
  std::string why = "there is no display";
  for (const std::string_view entry : entries) {
    try {
      Child browser(browser_command(entry, page), {});
      browser.release();
      // Wait only for a text browser, which needs the terminal. A graphical one
      // may stay open.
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

int view_main(const ViewFlags& flags) {
  const std::string page = flags.output.empty()
                               ? default_page(flags.input.files.front())
                               : flags.output;
  std::error_code ignored;
  for (const std::string& file : flags.input.files) {
    if (std::filesystem::equivalent(file, page, ignored)) {
      throw Error(ErrorCode::kUsage,
                  fmt::format("the page would overwrite the capture {}", file),
                  "pass -o with another name");
    }
  }

  const profile::Profile profile = profile::open_files(
      flags.input.files, flags.input.view.loading(/*memory_events=*/true));
  report::print_warnings(profile.notices);
  const analysis::View view(profile, flags.input.view_of(profile));
  report::warn_if_no_events(view);
  export_to(page, *choose_format("html", page), view, {});
  if (page == "-") return kDone;

  const std::string path = std::filesystem::absolute(page);
  report::Output output;
  output.print("{}\n", printable(path));
  output.flush();
  if (!flags.no_open) open_in_browser(path);
  return kDone;
}

}  // namespace

Command view_command() {
  return {{.name = "view",
           .summary = "Write the HTML report, and open it in a browser",
           .examples = {"gpuprof view slow.gpuprof"}},
          view_main};
}

}  // namespace gpuprof::cli
