#pragma once

#include <ios>
#include <optional>
#include <string>

#include "lib/base/error.h"
#include "lib/capture/reader.h"
#include "lib/profile/chunks/profile_loader.h"

namespace gpuprof::cli {

// Does the work of --iterations: counts the steps in a capture as it is
// written, and afterwards cuts it to them.
class StepCounter {
 public:
  struct Request {
    std::uint32_t steps = 0;
    std::string function;
    // How long to wait for the next step. Zero is as long as the capture runs.
    Nanos timeout = 0;
  };

  StepCounter(Request request, Nanos start)
      : request_(std::move(request)), last_progress_(start) {}

  // Whether the capture can stop: it has the steps, or will not get them. It
  // reads what has been appended to the file since the last time.
  bool is_done(const std::string& path);

  // Returns why the capture is left whole, if it is. Throws Error.
  std::optional<Error> cut(const std::string& path) const;

 private:
  void read_new_chunks(const std::string& path);

  Request request_;
  std::streamoff bytes_read_ = 0;
  capture::LiveReader reader_;
  profile::ProfileLoader loader_;
  Nanos last_progress_;
  Nanos next_check_ = 0;
  std::size_t counted_ = 0;
  std::optional<Nanos> too_short_since_;
};

}  // namespace gpuprof::cli
