// What the daemon and its workers say to each other. Both ends are one build,
// so a message is only its fields in order.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "lib/os/file.h"

namespace gpuprof::symbols::worker {

enum class Kind : std::uint32_t {
  // From the daemon, without an answer.
  kBecomeSymbolizer,  // Identity, Detail, whether it may ask for downloads.
  kBecomeDownloader,  // Identity, URLs, cache.
  kModule,            // Id, path; its file, if there is one.
  kCode,              // Id, ranges.
  kForget,            // Id.
  // From the daemon.
  kUnwind,    // For each stack: code map, whether to scan, copy.
  kName,      // Code map, addresses.
  kDemangle,  // Names.
  // From a symbolizer, while it works on one of those.
  kOpen,      // Module, paths.
  kDownload,  // Build id. The daemon passes it on to a downloader.

  kAnswer,
  kFailure,  // Why. The worker then exits.
};

// The other end has gone, or cannot be believed any more.
struct Broken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Reading throws Broken if the fields run out.
class Message {
 public:
  explicit Message(Kind kind, std::string body = {})
      : kind_(kind), body_(std::move(body)) {}

  Kind kind() const { return kind_; }
  const std::string& body() const { return body_; }
  std::vector<os::Fd>& files() { return files_; }
  const std::vector<os::Fd>& files() const { return files_; }

  Message& add(std::uint64_t number);
  Message& add(std::string_view text);
  Message& add(os::Fd file);  // Unless it is closed.

  bool at_end() const { return read_ == body_.size(); }
  std::uint64_t number(std::uint64_t most = ~std::uint64_t{0});
  std::string_view text(std::size_t longest = ~std::size_t{0});
  os::Fd file();  // Closed if there is none.

 private:
  Kind kind_;
  std::string body_;
  std::vector<os::Fd> files_;
  std::size_t read_ = 0;
};

[[noreturn]] void throw_nonsense();

}  // namespace gpuprof::symbols::worker
