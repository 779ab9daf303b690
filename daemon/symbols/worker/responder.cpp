#include "daemon/symbols/worker/responder.h"

#include "daemon/symbols/worker/fields.h"

namespace gpuprof::symbols::worker {
namespace {

// The worker can open nothing itself.
class FilesFromDaemon : public DebugSource {
 public:
  FilesFromDaemon(Channel& channel, std::uint64_t module, bool may_download)
      : channel_(channel), module_(module), may_download_(may_download) {}

  std::vector<os::Fd> open(std::span<const std::string> paths) const override {
    Message request(Kind::kOpen);
    request.add(module_);
    for (const std::string& path : paths) write_name(request, path);
    channel_.send(request);
    return std::move(channel_.receive().files());
  }

  os::Fd download(const std::string& build_id) const override {
    if (!may_download_) return {};
    channel_.send(Message(Kind::kDownload).add(build_id));
    return channel_.receive().file();
  }

 private:
  Channel& channel_;
  std::uint64_t module_;
  bool may_download_;
};

Message demangle_all(Message& question) {
  Message answer(Kind::kAnswer);
  while (!question.at_end()) write_name(answer, demangle(read_name(question)));
  return answer;
}

}  // namespace

void Responder::add_module(Message& message) {
  const std::uint64_t id = message.number();
  modules_[id] = std::make_shared<Module>(
      std::string(message.text()), message.file(),
      std::make_shared<FilesFromDaemon>(channel_, id, may_download_));
}

void Responder::add_code(Message& message) {
  const std::uint64_t id = message.number();
  CodeMap code;
  while (!message.at_end()) {
    CodeRange& range = code.emplace_back();
    range.start = message.number();
    range.end = message.number();
    range.file_offset = message.number();
    if (const auto module = message.number()) {
      range.module = modules_.at(module);
    }
  }
  code_maps_[id] = std::make_shared<const CodeMap>(std::move(code));
}

Message Responder::unwind(Message& question) {
  Message answer(Kind::kAnswer);
  while (!question.at_end()) {
    const SharedCode& code = code_maps_.at(question.number());
    const bool may_scan = question.number() != 0;
    const StackCopy stack = read_stack_copy(question);
    const UnwindJob job{code, &stack, may_scan};
    if (const auto stacks = symbolizer_.unwind({&job, 1})) {
      write(answer, stacks->front());
    }
  }
  return answer;
}

Message Responder::name(Message& question) {
  const SharedCode& code = code_maps_.at(question.number());
  std::vector<Address> addresses;
  while (!question.at_end()) addresses.push_back(question.number());
  Message answer(Kind::kAnswer);
  if (const auto symbols = symbolizer_.name(code, addresses)) {
    for (const Symbol& symbol : *symbols) write(answer, symbol);
  }
  return answer;
}

void Responder::handle(Message& message) {
  switch (message.kind()) {
    case Kind::kModule:
      return add_module(message);
    case Kind::kCode:
      return add_code(message);
    case Kind::kForget: {
      const std::uint64_t id = message.number();
      modules_.erase(id);
      code_maps_.erase(id);
      return;
    }
    case Kind::kUnwind:
      return channel_.send(unwind(message));
    case Kind::kName:
      return channel_.send(name(message));
    case Kind::kDemangle:
      return channel_.send(demangle_all(message));
    default:
      throw_nonsense();
  }
}

void Responder::run() {
  while (true) {
    Message message = channel_.receive();
    handle(message);
  }
}

}  // namespace gpuprof::symbols::worker
