#include "daemon/symbols/remote/remote_symbolizer.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <iterator>

#include "daemon/symbols/worker/protocol.h"
#include "lib/os/proc/process.h"

namespace gpuprof::symbols::worker {
namespace {

// A batch of questions ends once it reaches either limit.
constexpr std::size_t kMaxBatchQuestions = 256;
constexpr std::size_t kFullBatchBytes = 1 << 20;
// In one call.
constexpr std::size_t kMaxAnswerBytes = 64 << 20;

Error worker_lost(const WorkerError& error) {
  return {ErrorCode::kUnavailable,
          fmt::format("native frames are missing from some point on: "
                      "gpuprofd's worker, which unwinds and names them, {}",
                      error.what()),
          "capture again, or pass --no-native for Python stacks only"};
}

std::size_t bytes_to_send(const UnwindJob& job) {
  return job.stack->bytes.size();
}
std::size_t bytes_to_send(Address address) { return sizeof address; }
std::size_t bytes_to_send(const std::string& name) { return name.size(); }

template <typename Question>
std::span<const Question> first_batch(std::span<const Question> questions) {
  const std::size_t max_count = std::min(questions.size(), kMaxBatchQuestions);
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < max_count && bytes < kFullBatchBytes;) {
    bytes += bytes_to_send(questions[count++]);
  }
  return questions.first(count);
}

}  // namespace

void RemoteSymbolizer::start() {
  --starts_left_;
  wire::ToWorker first;
  wire::StartSymbolizer& body = *first.mutable_start_symbolizer();
  *body.mutable_user() = worker_user(settings_.user);
  body.set_may_download(!settings_.debuginfod_urls.empty());
  worker_.emplace().set_deadline(now() + timeout_);
  worker_->send(first);
}

bool RemoteSymbolizer::with_worker(const std::function<void()>& action) {
  while (worker_ || starts_left_ > 0) {
    try {
      if (!worker_) start();
      worker_->set_deadline(now() + timeout_);
      action();
      return true;
    } catch (const WorkerError& error) {
      worker_.reset();
      modules_.clear();
      code_maps_.clear();
      if (dynamic_cast<const WorkerTimeout*>(&error) != nullptr) {
        starts_left_ = 0;
      }
      if (starts_left_ == 0) notices_.push_back(worker_lost(error));
    }
  }
  return false;
}

void RemoteSymbolizer::set_timeout(Nanos limit) {
  timeout_ = limit;
  starts_left_ = 0;
}

std::uint64_t RemoteSymbolizer::id_of(const std::shared_ptr<Module>& module) {
  if (!module) return 0;
  const auto [entry, added] = modules_.try_emplace(module);
  if (added) {
    entry->second = ++last_id_;
    wire::ToWorker request;
    request.mutable_add_module()->set_id(entry->second);
    request.mutable_add_module()->set_path(module->path());
    worker_->send(request, {&module->unread_file(), 1});
  }
  return entry->second;
}

std::uint64_t RemoteSymbolizer::id_of(const SharedCode& code) {
  const auto found = code_maps_.find(code);
  if (found != code_maps_.end()) return found->second;

  const auto forget_if_gone = [this](const auto& entry) {
    if (!entry.first.expired()) return false;
    wire::ToWorker request;
    request.set_forget(entry.second);
    worker_->send(request);
    return true;
  };
  std::erase_if(code_maps_, forget_if_gone);
  std::erase_if(modules_, forget_if_gone);

  const std::uint64_t id = code_maps_[code] = ++last_id_;
  wire::ToWorker request;
  wire::AddCodeMap& body = *request.mutable_add_code_map();
  body.set_id(id);
  for (const CodeRange& range : *code) {
    wire::AddCodeMap::Range& added = *body.add_ranges();
    added.set_start(range.start);
    added.set_end(range.end);
    added.set_file_offset(range.file_offset);
    added.set_module(id_of(range.module));
  }
  worker_->send(request);
  return id;
}

std::vector<os::Fd> RemoteSymbolizer::open_files(
    const wire::Open& request) const {
  const std::vector<std::string> paths = read_paths(request);
  const auto known = std::ranges::find(modules_, request.module(),
                                       &Ids<Module>::value_type::second);
  const auto module = known == modules_.end() ? nullptr : known->first.lock();
  if (!module || module->debug_source() == nullptr) return {};
  return module->debug_source()->open(paths);
}

os::Fd RemoteSymbolizer::download(const std::string& build_id) {
  // Downloads have their own timeout, so their time is not the worker's.
  const Nanos left = worker_->deadline() - now();
  os::Fd file = downloads_.debug_file(build_id, notices_);
  worker_->set_deadline(now() + left);
  return file;
}

wire::FromWorker RemoteSymbolizer::ask(
    const wire::ToWorker& request,
    std::span<const std::span<const std::byte>> payload) {
  worker_->send(request, {}, payload);
  while (true) {
    wire::FromWorker message;
    const std::size_t bytes = worker_->receive(message).message_bytes;
    std::vector<os::Fd> files;
    if (message.has_open()) {
      files = open_files(message.open());
    } else if (message.has_download()) {
      files.push_back(download(read_build_id(message.download())));
    } else {
      // An answer of the wrong kind reads as empty, and is refused as too
      // short.
      answer_bytes_ += bytes;
      if (answer_bytes_ > kMaxAnswerBytes) throw_malformed();
      return message;
    }
    wire::ToWorker reply;
    reply.mutable_files();
    worker_->send(reply, files);
  }
}

template <typename Answer, typename Question, typename AskBatch>
std::optional<std::vector<Answer>> RemoteSymbolizer::ask_in_batches(
    std::span<const Question> questions, AskBatch ask_batch) {
  std::vector<Answer> answers;
  const auto ask_all = [&] {
    answers.clear();
    answer_bytes_ = 0;
    while (answers.size() < questions.size()) {
      std::vector<Answer> batch =
          ask_batch(first_batch(questions.subspan(answers.size())));
      std::ranges::move(batch, std::back_inserter(answers));
    }
  };
  if (!questions.empty() && !with_worker(ask_all)) return std::nullopt;
  return answers;
}

std::optional<std::vector<NativeStack>> RemoteSymbolizer::unwind(
    std::span<const UnwindJob> jobs) {
  const auto ask_batch = [this](std::span<const UnwindJob> batch) {
    wire::ToWorker request;
    std::vector<std::span<const std::byte>> payload;
    for (const UnwindJob& job : batch) {
      wire::Unwind::Stack& stack = *request.mutable_unwind()->add_stacks();
      stack.set_code_map(id_of(job.code));
      stack.set_may_scan(job.may_scan);
      write_stack_copy(*job.stack, stack);
      payload.emplace_back(job.stack->bytes);
    }
    return read_stacks(ask(request, payload).stacks(), batch);
  };
  return ask_in_batches<NativeStack>(jobs, ask_batch);
}

void RemoteSymbolizer::identify_modules(const CodeMap& code,
                                        std::span<const Address> addresses) {
  std::vector<std::shared_ptr<Module>> fresh;
  for (const Address pc : addresses) {
    const CodeRange* range = os::find_range(code, pc);
    if (range != nullptr && range->module &&
        cached_files_.try_emplace(range->module).second) {
      fresh.push_back(range->module);
    }
  }
  if (fresh.empty()) return;
  std::erase_if(cached_files_,
                [](const auto& entry) { return entry.first.expired(); });
  with_worker([&] {
    wire::ToWorker request;
    for (const auto& module : fresh) {
      request.mutable_identify()->add_modules(id_of(module));
    }
    answer_bytes_ = 0;
    const auto build_ids = read_strings(ask(request).build_ids(), fresh.size());
    for (std::size_t i = 0; i < fresh.size(); ++i) {
      const DebugSource* source = fresh[i]->debug_source();
      const auto owner = source != nullptr ? source->user() : std::nullopt;
      struct stat status {};
      if (owner && !build_ids[i].empty() &&
          ::fstat(fresh[i]->unread_file().get(), &status) == 0) {
        cached_files_[fresh[i]] = {settings_.caller, *owner,
                                   read_build_id(build_ids[i]), status.st_size};
      }
    }
  });
}

const SymbolCache::File* RemoteSymbolizer::cached_file_of(
    const CodeRange* range) const {
  if (range == nullptr) return nullptr;
  const auto found = cached_files_.find(range->module);
  return found != cached_files_.end() && found->second ? &*found->second
                                                       : nullptr;
}

std::optional<std::vector<Symbol>> RemoteSymbolizer::name(
    const SharedCode& code, std::span<const Address> addresses) {
  if (!settings_.cache) return ask_for_names(code, addresses);
  identify_modules(*code, addresses);
  const Nanos time = now();
  std::vector<Symbol> symbols(addresses.size());
  std::vector<Address> unknown;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const CodeRange* range = os::find_range(*code, addresses[i]);
    const SymbolCache::File* file = cached_file_of(range);
    if (auto kept = file == nullptr
                        ? std::nullopt
                        : settings_.cache->find(
                              *file, range->offset_of(addresses[i]), time)) {
      symbols[i] = std::move(*kept);
    } else {
      unknown.push_back(addresses[i]);
    }
  }
  auto answers = ask_for_names(code, unknown);
  if (!answers) return std::nullopt;
  auto answer = answers->begin();
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    if (!symbols[i].locations.empty()) continue;
    symbols[i] = std::move(*answer++);
    const CodeRange* range = os::find_range(*code, addresses[i]);
    if (const SymbolCache::File* file = cached_file_of(range)) {
      settings_.cache->add(*file, range->offset_of(addresses[i]), symbols[i],
                           time);
    }
  }
  return symbols;
}

std::optional<std::vector<Symbol>> RemoteSymbolizer::ask_for_names(
    const SharedCode& code, std::span<const Address> addresses) {
  const auto ask_batch = [&](std::span<const Address> batch) {
    wire::ToWorker request;
    wire::Symbolize& body = *request.mutable_symbolize();
    body.set_code_map(id_of(code));
    body.mutable_addresses()->Add(batch.begin(), batch.end());
    return read_symbols(ask(request).symbols(), batch.size());
  };
  return ask_in_batches<Symbol>(addresses, ask_batch);
}

std::optional<std::vector<std::string>> RemoteSymbolizer::demangle(
    std::span<const std::string> names) {
  const auto ask_batch = [this](std::span<const std::string> batch) {
    wire::ToWorker request;
    for (const std::string& mangled : batch) {
      add_string(mangled, *request.mutable_demangle());
    }
    return read_strings(ask(request).demangled(), batch.size());
  };
  return ask_in_batches<std::string>(names, ask_batch);
}

}  // namespace gpuprof::symbols::worker
