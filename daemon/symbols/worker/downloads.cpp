#include "daemon/symbols/worker/downloads.h"

#include <fmt/format.h>

namespace gpuprof::symbols::worker {

os::Fd Downloads::ask(const std::string& build_id) {
  const Nanos deadline = now() + time_left_;
  if (!child_) {
    const auto [uid, gid] = identity_of(settings_.user);
    child_.emplace().set_deadline(deadline);
    child_->send(
        Message(Kind::kBecomeDownloader)
            .add(uid)
            .add(gid)
            .add(fmt::to_string(fmt::join(settings_.debuginfod_urls, " ")))
            .add(settings_.debuginfod_cache));
  }
  child_->set_deadline(deadline);
  child_->send(Message(Kind::kDownload).add(build_id));
  os::Fd file = child_->receive().file();
  time_left_ = std::max<Nanos>(deadline - now(), 1);
  return file;
}

os::Fd Downloads::debug_file(const std::string& build_id,
                             std::vector<Error>& notices) {
  if (settings_.debuginfod_urls.empty() || time_left_ == 0 ||
      build_id.empty()) {
    return {};
  }
  try {
    return ask(build_id);
  } catch (const Broken& broken) {
    child_.reset();
    time_left_ = 0;
    notices.emplace_back(
        ErrorCode::kUnavailable,
        fmt::format("some native frames may lack names or lines: the download "
                    "from debuginfod {}",
                    broken.what()),
        "check debuginfod_urls in gpuprofd's configuration, and that "
        "libdebuginfod is installed");
    return {};
  }
}

}  // namespace gpuprof::symbols::worker
