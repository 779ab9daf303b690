#pragma once

#include <functional>
#include <map>

#include "daemon/symbols/remote/downloads.h"
#include "daemon/symbols/remote/symbol_cache.h"

namespace gpuprof::symbols::worker {

// Has a worker process do the work, and trusts nothing that it says. The
// worker starts with the first question. If it dies, another is asked the same,
// up to kMaxStarts in all. As every Symbolizer, it belongs to one thread.
class RemoteSymbolizer : public Symbolizer {
 public:
  explicit RemoteSymbolizer(SymbolizerSettings settings)
      : settings_(std::move(settings)) {}

  std::optional<std::vector<NativeStack>> unwind(
      std::span<const UnwindJob> jobs) override;
  std::optional<std::vector<Symbol>> name(
      const SharedCode& code, std::span<const Address> addresses) override;
  std::optional<std::vector<std::string>> demangle(
      std::span<const std::string> names) override;

  void set_timeout(Nanos limit) override;
  std::vector<Error> take_notices() override {
    return std::exchange(notices_, {});
  }

 private:
  static constexpr int kMaxStarts = 3;
  // For one call. The DWARF of a large library takes seconds to index.
  static constexpr Nanos kTimeout = 30 * kSecond;

  // What the present worker has been told of, with its id there.
  template <typename T>
  using Ids = std::map<std::weak_ptr<T>, std::uint64_t, std::owner_less<>>;

  template <typename Answer, typename Question, typename AskBatch>
  std::optional<std::vector<Answer>> ask_in_batches(
      std::span<const Question> questions, AskBatch ask_batch);
  std::optional<std::vector<Symbol>> ask_for_names(
      const SharedCode& code, std::span<const Address> addresses);
  void identify_modules(const CodeMap& code,
                        std::span<const Address> addresses);
  const SymbolCache::File* cached_file_of(const CodeRange* range) const;
  bool with_worker(const std::function<void()>& action);
  void start();
  wire::FromWorker ask(
      const wire::ToWorker& request,
      std::span<const std::span<const std::byte>> payload = {});
  std::vector<os::Fd> open_files(const wire::Open& request) const;
  os::Fd download(const std::string& build_id);
  std::uint64_t id_of(const SharedCode& code);
  std::uint64_t id_of(const std::shared_ptr<Module>& module);

  const SymbolizerSettings settings_;
  Downloads downloads_{settings_};
  std::optional<WorkerProcess> worker_;
  Ids<Module> modules_;
  Ids<const CodeMap> code_maps_;
  // Empty for a module whose names cannot be kept.
  std::map<std::weak_ptr<Module>, std::optional<SymbolCache::File>,
           std::owner_less<>>
      cached_files_;
  std::uint64_t last_id_ = 0;
  std::size_t answer_bytes_ = 0;  // In the present call.
  int starts_left_ = kMaxStarts;
  Nanos timeout_ = kTimeout;
  std::vector<Error> notices_;
};

}  // namespace gpuprof::symbols::worker
