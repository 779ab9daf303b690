#include "lib/profile/open.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/capture/format.h"
#include "lib/profile/chunks/profile_loader.h"
#include "lib/profile/snapshots/snapshot.h"
#include "lib/profile/traces/json/json_stream.h"
#include "lib/profile/traces/trace.h"

namespace gpuprof::profile {

Profile open_files(const std::vector<std::string>& paths,
                   const LoadOptions& options) {
  ProfileLoader loader(options);
  Profile& profile = loader.profile();
  for (const std::string& path : paths) {
    traces::Input input(path);
    const std::string_view head = input.ahead();
    if (snapshots::may_begin_snapshot(head)) {
      add_snapshot_file(snapshots::read_snapshot(input, profile.stacks), path,
                        options, profile);
    } else if (traces::JsonStream::may_begin(head)) {
      add_trace(read_trace(input, profile.stacks), path, options, profile);
    } else if (capture::may_begin_capture(head) &&
               (!head.empty() || input.end() == traces::Input::End::kWhole)) {
      std::istream stream(&input);
      stream.exceptions(std::ios::badbit);  // Passes on the input's Error.
      loader.read(stream, path);
    } else {
      const bool is_utf16 =
          head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
      throw Error(
          ErrorCode::kFailed,
          fmt::format("{} is not a gpuprof capture or a PyTorch trace", path),
          is_utf16 ? "convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`"
                   : "name a .gpuprof file that `gpuprof capture` or `gpuprof "
                     "run` wrote, a .json or .json.gz of torch.profiler, or a "
                     ".pickle of torch.cuda.memory._dump_snapshot()");
    }
  }
  return std::move(loader).finish();
}

Profile load_profile(const std::vector<std::string>& paths,
                     const LoadOptions& options) {
  ProfileLoader loader(options);
  for (const std::string& path : paths) {
    std::ifstream input(path, std::ios::binary);
    std::error_code ignored;
    const int error = !input                                         ? errno
                      : std::filesystem::is_directory(path, ignored) ? EISDIR
                                                                     : 0;
    if (error != 0) {
      throw Error(ErrorCode::kFailed,
                  fmt::format("cannot read {}: {}", path, errno_text(error)),
                  "name a readable .gpuprof file");
    }
    loader.read(input, path);
  }
  return std::move(loader).finish();
}

Profile load_profile(std::istream& input, const std::string& name,
                     const LoadOptions& options) {
  ProfileLoader loader(options);
  loader.read(input, name);
  return std::move(loader).finish();
}

}  // namespace gpuprof::profile
