#pragma once

#include <map>

#include "daemon/symbols/symbolizer.h"
#include "daemon/symbols/worker/downloads.h"

namespace gpuprof::symbols::worker {

// Has a worker process do the work, and believes nothing that it says. The
// worker starts with the first question. If it dies, another is asked the same,
// up to kMaxStarts in all.
class RemoteSymbolizer : public Symbolizer {
 public:
  RemoteSymbolizer(Settings settings, Detail detail)
      : settings_(std::move(settings)), detail_(detail) {}

  std::optional<std::vector<NativeStack>> unwind(
      std::span<const UnwindJob> jobs) override;
  std::optional<std::vector<Symbol>> name(
      const SharedCode& code, std::span<const Address> addresses) override;
  std::optional<std::vector<std::string>> demangle(
      std::span<const std::string> names) override;

  void hurry(Nanos limit) override;
  std::vector<Error> take_notices() override {
    return std::exchange(notices_, {});
  }

 private:
  static constexpr int kMaxStarts = 3;
  // For one question. The DWARF of a large library takes seconds to index.
  static constexpr Nanos kPatience = 30 * kSecond;

  // What the present worker has been told of, with its id there.
  template <typename T>
  using Known = std::map<std::weak_ptr<T>, std::uint64_t, std::owner_less<>>;

  template <typename Answer, typename Question, typename Begin, typename Write,
            typename Read>
  std::optional<std::vector<Answer>> ask_all(std::span<const Question> all,
                                             Begin begin, Write add, Read read);
  bool with_worker(const std::function<void()>& action);
  void start();
  Message ask(const Message& question);
  Message open_files(Message& request) const;
  std::uint64_t id_of(const SharedCode& code);
  std::uint64_t id_of(const std::shared_ptr<Module>& module);

  const Settings settings_;
  Detail detail_;
  Downloads downloads_{settings_};
  std::optional<Child> child_;
  Known<Module> modules_;
  Known<const CodeMap> code_maps_;
  std::uint64_t last_id_ = 0;
  int starts_left_ = kMaxStarts;
  Nanos patience_ = kPatience;
  std::vector<Error> notices_;
};

}  // namespace gpuprof::symbols::worker
