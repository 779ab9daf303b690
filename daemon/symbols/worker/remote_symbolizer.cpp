#include "daemon/symbols/worker/remote_symbolizer.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/symbols/worker/fields.h"

namespace gpuprof::symbols::worker {
namespace {

// In one message.
constexpr std::size_t kMaxQuestions = 256;
constexpr std::size_t kFullBytes = 1 << 20;
constexpr std::size_t kMaxPaths = 8;
// In one call.
constexpr std::size_t kMaxAnswerBytes = 64 << 20;

Error loss(const Broken& broken) {
  return {ErrorCode::kUnavailable,
          fmt::format("native frames are missing from some point on: "
                      "gpuprofd's worker, which unwinds and names them, {}",
                      broken.what()),
          "capture again, or pass --no-native for Python stacks only"};
}

}  // namespace

void RemoteSymbolizer::start() {
  --starts_left_;
  const auto [uid, gid] = identity_of(settings_.user);
  child_.emplace().set_deadline(now() + patience_);
  child_->send(Message(Kind::kBecomeSymbolizer)
                   .add(uid)
                   .add(gid)
                   .add(static_cast<std::uint64_t>(detail_))
                   .add(!settings_.debuginfod_urls.empty()));
}

bool RemoteSymbolizer::with_worker(const std::function<void()>& action) {
  while (child_ || starts_left_ > 0) {
    try {
      if (!child_) start();
      child_->set_deadline(now() + patience_);
      action();
      return true;
    } catch (const Broken& broken) {
      child_.reset();
      modules_.clear();
      code_maps_.clear();
      if (dynamic_cast<const TooSlow*>(&broken) != nullptr) starts_left_ = 0;
      if (starts_left_ == 0) notices_.push_back(loss(broken));
    }
  }
  return false;
}

void RemoteSymbolizer::hurry(Nanos limit) {
  patience_ = limit;
  starts_left_ = 0;
}

std::uint64_t RemoteSymbolizer::id_of(const std::shared_ptr<Module>& module) {
  if (!module) return 0;
  const auto [entry, added] = modules_.try_emplace(module);
  if (added) {
    entry->second = ++last_id_;
    child_->send(Message(Kind::kModule)
                     .add(entry->second)
                     .add(module->path())
                     .add(module->unread_file().duplicate()));
  }
  return entry->second;
}

std::uint64_t RemoteSymbolizer::id_of(const SharedCode& code) {
  const auto found = code_maps_.find(code);
  if (found != code_maps_.end()) return found->second;

  const auto forget_if_gone = [this](const auto& entry) {
    if (!entry.first.expired()) return false;
    child_->send(Message(Kind::kForget).add(entry.second));
    return true;
  };
  std::erase_if(code_maps_, forget_if_gone);
  std::erase_if(modules_, forget_if_gone);

  const std::uint64_t id = code_maps_[code] = ++last_id_;
  Message message(Kind::kCode);
  message.add(id);
  for (const CodeRange& range : *code) {
    message.add(range.start).add(range.end).add(range.file_offset);
    message.add(id_of(range.module));
  }
  child_->send(message);
  return id;
}

Message RemoteSymbolizer::open_files(Message& request) const {
  const auto known = std::ranges::find(modules_, request.number(),
                                       &Known<Module>::value_type::second);
  std::vector<std::string> paths;
  while (!request.at_end() && paths.size() < kMaxPaths) {
    paths.push_back(read_name(request));
  }
  Message answer(Kind::kAnswer);
  const auto module = known == modules_.end() ? nullptr : known->first.lock();
  if (module && module->debug_source()) {
    answer.files() = module->debug_source()->open(paths);
  }
  return answer;
}

Message RemoteSymbolizer::ask(const Message& question) {
  child_->send(question);
  while (true) {
    Message message = child_->receive();
    if (message.kind() == Kind::kAnswer) return message;
    if (message.kind() == Kind::kOpen) {
      child_->send(open_files(message));
    } else if (message.kind() == Kind::kDownload) {
      // Downloads have an allowance of their own.
      const Nanos left = child_->deadline() - now();
      os::Fd file = downloads_.debug_file(read_build_id(message), notices_);
      child_->set_deadline(now() + left);
      child_->send(Message(Kind::kAnswer).add(std::move(file)));
    } else {
      throw_nonsense();
    }
  }
}

template <typename Answer, typename Question, typename Begin, typename Write,
          typename Read>
std::optional<std::vector<Answer>> RemoteSymbolizer::ask_all(
    std::span<const Question> all, Begin begin, Write add, Read read) {
  std::vector<Answer> answers;
  const auto ask_in_parts = [&] {
    answers.clear();
    std::size_t answer_bytes = 0;
    for (std::size_t asked = 0; asked < all.size();) {
      Message message = begin();
      const std::size_t last = std::min(all.size(), asked + kMaxQuestions);
      while (asked < last && message.body().size() < kFullBytes) {
        add(message, all[asked++]);
      }
      Message answer = ask(message);
      answer_bytes += answer.body().size();
      if (answer_bytes > kMaxAnswerBytes) throw_nonsense();
      while (answers.size() < asked) {
        answers.push_back(read(answer, all[answers.size()]));
      }
      if (!answer.at_end()) throw_nonsense();
    }
  };
  if (!all.empty() && !with_worker(ask_in_parts)) return std::nullopt;
  return answers;
}

std::optional<std::vector<NativeStack>> RemoteSymbolizer::unwind(
    std::span<const UnwindJob> jobs) {
  return ask_all<NativeStack>(
      jobs, [] { return Message(Kind::kUnwind); },
      [this](Message& message, const UnwindJob& job) {
        write(message.add(id_of(job.code)).add(job.may_scan), *job.stack);
      },
      [](Message& answer, const UnwindJob& job) {
        return read_stack(answer, *job.stack);
      });
}

std::optional<std::vector<Symbol>> RemoteSymbolizer::name(
    const SharedCode& code, std::span<const Address> addresses) {
  return ask_all<Symbol>(
      addresses,
      [&] { return std::move(Message(Kind::kName).add(id_of(code))); },
      [](Message& message, Address address) { message.add(address); },
      [](Message& answer, Address) { return read_symbol(answer); });
}

std::optional<std::vector<std::string>> RemoteSymbolizer::demangle(
    std::span<const std::string> names) {
  return ask_all<std::string>(
      names, [] { return Message(Kind::kDemangle); }, write_name,
      [](Message& answer, const std::string&) { return read_name(answer); });
}

}  // namespace gpuprof::symbols::worker
