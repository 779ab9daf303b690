#include "lib/os/proc/pipes.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>

#include "lib/base/text.h"

namespace gpuprof::os {

std::optional<PipeId> pipe_at(const Process& process, int fd) {
  constexpr std::string_view kPrefix = "pipe:[";
  const std::string link =
      read_link(fmt::format("fd/{}", fd), process.directory()).value_or("");
  if (!link.starts_with(kPrefix) || !link.ends_with(']')) return std::nullopt;
  return parse_integer<PipeId>(std::string_view(link).substr(
      kPrefix.size(), link.size() - kPrefix.size() - 1));
}

std::optional<std::vector<PipeEnd>> pipe_ends(const Process& process,
                                              const std::set<PipeId>& wanted) {
  constexpr std::size_t kMaxDescriptors = 2048;
  errno = 0;
  const std::vector<int> descriptors = list_numbers("fd", process.directory());
  if (descriptors.size() > kMaxDescriptors ||
      (descriptors.empty() && errno != 0)) {
    return std::nullopt;
  }
  std::vector<PipeEnd> ends;
  for (const int fd : descriptors) {
    errno = 0;
    const std::optional<PipeId> pipe = pipe_at(process, fd);
    if (errno == EACCES || errno == EPERM) return std::nullopt;
    // The link's own permissions tell how the descriptor was opened.
    struct stat link {};
    if (pipe && wanted.contains(*pipe) &&
        ::fstatat(process.directory(), fmt::format("fd/{}", fd).c_str(), &link,
                  AT_SYMLINK_NOFOLLOW) == 0) {
      ends.push_back({*pipe, (link.st_mode & S_IRUSR) != 0,
                      (link.st_mode & S_IWUSR) != 0});
    }
  }
  return ends;
}

}  // namespace gpuprof::os
