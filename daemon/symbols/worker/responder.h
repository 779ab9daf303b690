#pragma once

#include "daemon/symbols/local_symbolizer.h"
#include "daemon/symbols/worker/channel.h"

namespace gpuprof::symbols::worker {

// The worker's end: answers the daemon's questions with a LocalSymbolizer.
class Responder {
 public:
  Responder(Channel& channel, Detail detail, bool may_download)
      : channel_(channel), symbolizer_(detail), may_download_(may_download) {}

  // Until the daemon hangs up, which throws Broken.
  void run();

 private:
  void handle(Message& message);
  void add_module(Message& message);
  void add_code(Message& message);
  Message unwind(Message& question);
  Message name(Message& question);

  Channel& channel_;
  LocalSymbolizer symbolizer_;
  bool may_download_;
  std::map<std::uint64_t, std::shared_ptr<Module>> modules_;
  std::map<std::uint64_t, SharedCode> code_maps_;
};

}  // namespace gpuprof::symbols::worker
