#pragma once

#include <map>
#include <memory>

#include "daemon/symbols/local_symbolizer.h"
#include "daemon/symbols/worker/channel.h"
#include "proto/worker.pb.h"

namespace gpuprof::symbols::worker {

// The worker's end: answers the daemon's requests with a LocalSymbolizer. A
// worker has only one thread.
class Responder {
 public:
  Responder(Channel& channel, bool may_download)
      : channel_(channel), may_download_(may_download) {}

  // Until the daemon hangs up, which throws WorkerError.
  void run();

 private:
  void handle(const wire::ToWorker& request, Attachments attachments);
  void add_module(const wire::AddModule& request, os::Fd file);
  void add_code_map(const wire::AddCodeMap& request);
  wire::FromWorker unwind(const wire::Unwind& request,
                          std::span<const std::byte> payload);
  wire::FromWorker identify(const wire::Identify& request);
  wire::FromWorker symbolize(const wire::Symbolize& request);

  Channel& channel_;
  LocalSymbolizer symbolizer_;
  bool may_download_;
  std::map<std::uint64_t, std::shared_ptr<Module>> modules_;
  std::map<std::uint64_t, SharedCode> code_maps_;
};

}  // namespace gpuprof::symbols::worker
