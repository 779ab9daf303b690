#include "daemon/symbols/worker/responder.h"

#include "daemon/symbols/elf/demangle.h"
#include "daemon/symbols/worker/protocol.h"

namespace gpuprof::symbols::worker {
namespace {

// The worker can open nothing itself.
class FilesFromDaemon : public DebugSource {
 public:
  FilesFromDaemon(Channel& channel, std::uint64_t module, bool may_download)
      : channel_(channel), module_(module), may_download_(may_download) {}

  std::vector<os::Fd> open(std::span<const std::string> paths) const override {
    wire::FromWorker request;
    wire::Open& body = *request.mutable_open();
    body.set_module(module_);
    for (const std::string& path : paths) {
      add_string(path, *body.mutable_paths());
    }
    return ask(request).files;
  }

  os::Fd download(const std::string& build_id) const override {
    if (!may_download_) return {};
    wire::FromWorker request;
    request.set_download(build_id);
    return ask(request).take_file();
  }

 private:
  Attachments ask(const wire::FromWorker& request) const {
    channel_.send(request);
    wire::ToWorker answer;
    return channel_.receive(answer);
  }

  Channel& channel_;
  std::uint64_t module_;
  bool may_download_;
};

wire::FromWorker demangle_all(const wire::Strings& names) {
  wire::FromWorker answer;
  for (const std::string& name : read_strings(names, names.sizes_size())) {
    add_string(demangle(name), *answer.mutable_demangled());
  }
  return answer;
}

}  // namespace

void Responder::add_module(const wire::AddModule& request, os::Fd file) {
  modules_[request.id()] = std::make_shared<Module>(
      request.path(), std::move(file),
      std::make_shared<FilesFromDaemon>(channel_, request.id(), may_download_));
}

void Responder::add_code_map(const wire::AddCodeMap& request) {
  CodeMap code;
  for (const wire::AddCodeMap::Range& range : request.ranges()) {
    code.push_back(
        {range.start(), range.end(), range.file_offset(),
         range.module() == 0 ? nullptr : modules_.at(range.module())});
  }
  code_maps_[request.id()] = std::make_shared<const CodeMap>(std::move(code));
}

wire::FromWorker Responder::unwind(const wire::Unwind& request,
                                   std::span<const std::byte> payload) {
  wire::FromWorker answer;
  StackCopy copy;
  for (const wire::Unwind::Stack& stack : request.stacks()) {
    read_stack_copy(stack, payload, copy);
    const UnwindJob job{code_maps_.at(stack.code_map()), &copy,
                        stack.may_scan()};
    if (const auto stacks = symbolizer_.unwind({&job, 1})) {
      add_stack(stacks->front(), *answer.mutable_stacks());
    }
  }
  return answer;
}

wire::FromWorker Responder::identify(const wire::Identify& request) {
  wire::FromWorker answer;
  for (const std::uint64_t id : request.modules()) {
    add_string(modules_.at(id)->elf().build_id(), *answer.mutable_build_ids());
  }
  return answer;
}

wire::FromWorker Responder::symbolize(const wire::Symbolize& request) {
  wire::FromWorker answer;
  const std::span<const Address> addresses(request.addresses().data(),
                                           request.addresses().size());
  if (const auto symbols =
          symbolizer_.name(code_maps_.at(request.code_map()), addresses)) {
    for (const Symbol& symbol : *symbols) {
      add_symbol(symbol, *answer.mutable_symbols());
    }
  }
  return answer;
}

void Responder::handle(const wire::ToWorker& request, Attachments attachments) {
  switch (request.kind_case()) {
    case wire::ToWorker::kAddModule:
      return add_module(request.add_module(), attachments.take_file());
    case wire::ToWorker::kAddCodeMap:
      return add_code_map(request.add_code_map());
    case wire::ToWorker::kForget:
      modules_.erase(request.forget());
      code_maps_.erase(request.forget());
      return;
    case wire::ToWorker::kUnwind:
      return channel_.send(unwind(request.unwind(), attachments.payload));
    case wire::ToWorker::kSymbolize:
      return channel_.send(symbolize(request.symbolize()));
    case wire::ToWorker::kIdentify:
      return channel_.send(identify(request.identify()));
    case wire::ToWorker::kDemangle:
      return channel_.send(demangle_all(request.demangle()));
    default:
      throw_malformed();
  }
}

void Responder::run() {
  while (true) {
    wire::ToWorker request;
    Attachments attachments = channel_.receive(request);
    handle(request, std::move(attachments));
  }
}

}  // namespace gpuprof::symbols::worker
