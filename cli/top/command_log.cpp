#include "cli/top/command_log.h"

#include <fmt/core.h>

#include <cerrno>

#include "cli/client/capture_file.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/report/words/words.h"

namespace gpuprof::top {

CommandLog::CommandLog(std::string_view program)
    : path_(cli::generate_file_name(program, ".log")),
      file_(os::open_at(AT_FDCWD, path_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND,
                        0666)) {
  if (file_) return;
  throw Error(ErrorCode::kFailed,
              fmt::format("cannot create {} for the command's output: {}",
                          path_, errno_text(errno)),
              "run it in a folder that you can write to, or start the command "
              "yourself and pass --pid");
}

CommandLog::~CommandLog() {
  if (::lseek(file_.get(), 0, SEEK_END) == 0) {
    ::unlink(path_.c_str());
  } else {
    report::print_note("The command's output is in " + path_);
  }
}

}  // namespace gpuprof::top
