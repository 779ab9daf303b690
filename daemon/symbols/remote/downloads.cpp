#include "daemon/symbols/remote/downloads.h"

#include <fmt/format.h>

namespace gpuprof::symbols::worker {

os::Fd Downloads::ask(const std::string& build_id) {
  const Nanos deadline = now() + time_left_;
  if (!worker_) {
    wire::ToWorker first;
    wire::StartDownloader& start = *first.mutable_start_downloader();
    *start.mutable_user() = worker_user(settings_.user);
    start.set_urls(fmt::to_string(fmt::join(settings_.debuginfod_urls, " ")));
    start.set_cache_directory(settings_.debuginfod_cache);
    worker_.emplace().set_deadline(deadline);
    worker_->send(first);
  }
  worker_->set_deadline(deadline);
  wire::ToWorker request;
  request.set_download(build_id);
  worker_->send(request);
  wire::FromWorker answer;
  os::Fd file = worker_->receive(answer).take_file();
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
  } catch (const WorkerError& error) {
    worker_.reset();
    time_left_ = 0;
    notices.emplace_back(
        ErrorCode::kUnavailable,
        fmt::format("some native frames may lack names or lines: the download "
                    "from debuginfod {}",
                    error.what()),
        "check debuginfod_urls in gpuprofd's configuration, and that "
        "libdebuginfod is installed");
    return {};
  }
}

}  // namespace gpuprof::symbols::worker
