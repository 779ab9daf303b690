#include "daemon/agents/injection/injection.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "daemon/agents/injection/hazards.h"
#include "daemon/agents/injection/safe_point.h"
#include "lib/arch/syscalls.h"
#include "lib/arch/thread_borrowing.h"
#include "lib/base/text.h"
#include "lib/control/agent_file.h"
#include "lib/os/proc/thread_probe.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::agents {
namespace {

constexpr Nanos kBorrowTimeout = 2 * kSecond;
constexpr Nanos kLoadTimeout = 5 * kSecond;
constexpr Nanos kPoll = kMillisecond;
constexpr const char* kReportName = "gpuprof-report";
constexpr const char* kPreloadInstead =
    "start the job with `gpuprof run`, or with LD_PRELOAD=$(gpuprof "
    "agent-path)";

Error refusal(std::string cause, std::string fix = kPreloadInstead) {
  return {ErrorCode::kUnavailable, std::move(cause), std::move(fix)};
}

class Injection {
 public:
  Injection(sampling::Target& target,
            const symbols::SymbolizerSettings& symbolizer)
      : target_(target), process_(target.process()), symbolizer_(symbolizer) {}

  void run();

 private:
  os::Status running_status() const;
  void prepare_code();
  std::string path_format() const;
  void borrow_thread();
  bool try_thread(pid_t tid, sampling::AddressSpace& space,
                  SafePointFinder& finder);
  os::Fd open_empty_memory_file(std::string_view name) const;
  void await_agent(const std::string& library);

  sampling::Target& target_;
  const os::Process& process_;
  const symbols::SymbolizerSettings& symbolizer_;
  std::vector<os::Mapping> mappings_;
  CLibrary library_;
  std::vector<std::byte> code_;
  Address loader_address_ = 0;
};

os::Status Injection::running_status() const {
  const auto status = process_.status();
  if (!status || status->process_ended() || !target_.image().is_current()) {
    throw refusal("it has ended", "");
  }
  if (target_.is_frozen()) {
    throw refusal("it is frozen by its cgroup", "thaw it, and capture again");
  }
  if (status->state == 'T') {
    throw refusal("it is stopped",
                  "continue it with `kill -CONT`, and capture again");
  }
  return *status;
}

// A debugger opens a library by this path too, and would hang on /proc/self.
std::string Injection::path_format() const {
  const pid_t pid = target_.record().namespace_pid();
  const auto seen = os::read_link(fmt::format("root/proc/{}/ns/pid", pid),
                                  process_.directory());
  if (seen == process_.namespace_id("pid")) {
    return fmt::format("/proc/{}/fd/%d", pid);
  }
  return "/proc/self/fd/%d";
}

void Injection::prepare_code() {
  os::Memory& memory = target_.image().memory();
  mappings_ = process_.mappings();
  library_ = find_c_library(memory, mappings_);
  arch::LoaderPlan plan = library_.plan;
  const auto set = [](auto& field, std::string_view text) {
    text.copy(field.data(), field.size() - 1);
  };
  set(plan.library_name, control::kAgentFileName);
  set(plan.report_name, kReportName);
  set(plan.entry_name, control::kAgentStartSymbol);
  set(plan.path_format, path_format());
  plan.entry = target_.agent().entry();
  code_ = arch::loader_code(plan);

  // An earlier injection may still be running there, so its place is taken only
  // if every instruction stays the same.
  std::vector<std::byte> present(code_.size() - sizeof plan);
  const auto is_zero = [](std::byte value) { return value == std::byte{}; };
  for (const auto& [start, end] : library_.spare_code) {
    const os::Mapping* mapping = os::find_range(mappings_, start);
    if (end - start >= code_.size() && mapping != nullptr &&
        mapping->executable && !mapping->writable &&
        memory.read(start, present) &&
        (std::ranges::all_of(present, is_zero) ||
         std::equal(present.begin(), present.end(), code_.begin()))) {
      loader_address_ = start;
      return;
    }
  }
  throw refusal("none of its libraries has room for the loader");
}

bool Injection::try_thread(pid_t tid, sampling::AddressSpace& space,
                           SafePointFinder& finder) {
  bool diverted = false;
  symbols::StackCopy copy;
  const auto stop = target_.stopper().visit(
      process_.pid(), tid, [&](const arch::Registers& registers) {
        const auto point = arch::stop_point(tid);
        const os::Mapping* stack = os::find_range(mappings_, registers.sp());
        if (!point || stack == nullptr ||
            (stack->path != "[stack]" &&
             registers.sp() - stack->start < arch::kBorrowedStack)) {
          return;
        }
        space.copy_stack(registers, copy);
        // is_current() comes last: access was granted to this program, and not
        // to one that the process has exec'd since.
        diverted = finder.is_safe(*point, copy, library_) &&
                   target_.image().is_current() &&
                   arch::divert(tid, loader_address_, code_);
      });
  if (stop == os::ThreadStopper::Outcome::kRefused) {
    if (const auto cause = os::explain_stop_refusal(process_, tid)) {
      throw refusal(cause->cause());
    }
  }
  return diverted;
}

void Injection::borrow_thread() {
  // The capture's own modules belong to the recording thread.
  sampling::ModuleCache modules;
  sampling::AddressSpace space(process_, target_.image().memory(), modules, 0);
  space.refresh(running_status(), now());
  if (!space.code()) throw refusal("it has ended", "");
  SafePointFinder finder(symbolizer_, space.code());

  const Nanos deadline = now() + kBorrowTimeout;
  for (int round = 0; now() < deadline; ++round) {
    running_status();
    for (const pid_t tid : process_.threads()) {
      const auto turn = target_.shared().turn_to_stop();
      os::ThreadProbe probe(process_, tid);
      const auto state = probe.look();
      if (state == os::ThreadProbe::State::kGone) continue;
      if (state != os::ThreadProbe::State::kRunning) {
        const arch::Sleep sleep = arch::sleep_in(probe.wait().syscall);
        // Each try would start the timeout again, so there are few.
        const bool last_resort = round % 256 == 4;
        if (sleep == arch::Sleep::kNotToBeTouched ||
            (sleep == arch::Sleep::kTimeoutStartsAgain && !last_resort)) {
          continue;
        }
      }
      if (try_thread(tid, space, finder)) return;
    }
    sleep_for(kPoll);
  }
  throw refusal(
      "none of its threads came to a point where it can be borrowed safely",
      fmt::format("try again, or {}", kPreloadInstead));
}

// The target chooses what its descriptors are, and we may be root. So nothing
// is opened for writing until it has proved to be a new memory file.
os::Fd Injection::open_empty_memory_file(std::string_view name) const {
  const std::string wanted = fmt::format("/memfd:{} (deleted)", name);
  for (const int number : os::list_numbers("fd", process_.directory())) {
    const std::string path = fmt::format("fd/{}", number);
    if (os::read_link(path, process_.directory()) != wanted) continue;
    const os::Fd inode = os::open_at(process_.directory(), path, O_PATH);
    struct stat status {};
    if (os::read_link(os::path_of(inode.get())) != wanted ||
        ::fstat(inode.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_nlink != 0 || status.st_size != 0) {
      continue;
    }
    os::Fd file =
        os::open_at(AT_FDCWD, os::path_of(inode.get()), O_RDWR | O_NONBLOCK);
    if (const int seals = ::fcntl(file.get(), F_GET_SEALS);
        seals >= 0 && (seals & F_SEAL_SEAL) == 0) {
      return file;
    }
  }
  return {};
}

void Injection::await_agent(const std::string& library) {
  bool delivered = library.empty();
  os::Fd report;
  for (const Nanos deadline = now() + kLoadTimeout; now() < deadline;
       sleep_for(kPoll)) {
    target_.refresh_agent(running_status());
    if (target_.agent().is_ready()) return;
    if (const os::Fd file =
            delivered ? os::Fd()
                      : open_empty_memory_file(control::kAgentFileName)) {
      report = open_empty_memory_file(kReportName);
      if (!os::write_all(file.get(), library) ||
          ::fcntl(file.get(), F_ADD_SEALS,
                  F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) !=
              0) {
        throw refusal("the agent could not be handed over: " +
                      errno_text(errno));
      }
      delivered = true;
    }
    std::array<char, 512> text{};
    if (::pread(report.get(), text.data(), text.size() - 1, 0) > 0) {
      throw refusal(fmt::format("its loader says: {}", text.data()));
    }
  }
  const auto& endpoint = target_.agent().endpoint();
  if (endpoint && endpoint->error != 0) {
    throw refusal("the agent cannot listen: " + errno_text(endpoint->error));
  }
  throw refusal(
      "it did not start the agent in time; it may be out of threads or "
      "descriptors, or busy loading a library");
}

void Injection::run() {
  const auto turn = target_.shared().turn_to_inject();
  // Another capture may have done it since we last looked.
  target_.refresh_agent();
  if (target_.agent().is_ready()) return;

  if (!os::ThreadProbe::sees_waits()) {
    throw refusal(
        "this system does not tell where its threads sleep, as under gVisor");
  }
  for (const auto& hazard :
       {descriptor_hazard(target_), fork_hazard(target_)}) {
    if (hazard) throw Error(*hazard);
  }
  const std::string features =
      os::read_file("status", process_.directory()).value_or("");
  if (arch::has_shadow_stack(features)) {
    throw refusal("it runs with a shadow stack");
  }
  std::string library;
  if (target_.agent().entry() == 0) {
    const std::string path = control::agent_path();
    library = os::read_file(path).value_or("");
    if (library.empty()) {
      throw refusal(fmt::format("cannot read {}: {}", path, errno_text(errno)),
                    "reinstall gpuprof");
    }
  }
  prepare_code();
  borrow_thread();
  await_agent(library);
}

}  // namespace

void inject(sampling::Target& target,
            const symbols::SymbolizerSettings& symbolizer) {
  try {
    Injection(target, symbolizer).run();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    throw Error(error.code(), error.cause(), kPreloadInstead);
  }
}

}  // namespace gpuprof::agents
