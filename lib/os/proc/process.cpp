#include "lib/os/proc/process.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/descriptors.h"

namespace gpuprof::os {
namespace {

template <typename T>
T number(std::string_view text, int base = 10) {
  return parse_integer<T>(text, base).value_or(0);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

std::array<unsigned, 4> four_ids(const std::vector<std::string_view>& words) {
  std::array<unsigned, 4> ids{};
  for (std::size_t i = 0; i < ids.size() && i < words.size(); ++i) {
    ids[i] = number<unsigned>(words[i]);
  }
  return ids;
}

std::optional<std::string> read_proc(const std::string& path, int directory) {
  auto text = read_file(path, directory);
  if (!text) throw_if_out_of_descriptors();
  return text;
}

std::vector<pid_t> list_ids(const std::string& path, int directory) {
  errno = 0;
  std::vector<pid_t> ids = list_numbers(path, directory);
  if (ids.empty()) throw_if_out_of_descriptors();
  return ids;
}

std::optional<Status> read_status(const std::string& path, int directory) {
  const auto text = read_proc(path, directory);
  if (!text) return std::nullopt;
  return parse_status(*text);
}

}  // namespace

Nanos clock_tick() { return kSecond / ::sysconf(_SC_CLK_TCK); }

Status parse_status(std::string_view text) {
  Status status;
  while (!text.empty()) {
    std::string_view value = take_until(text, '\n');
    const std::string_view key = take_until(value, ':');
    const auto words = split(value, " \t");
    if (words.empty()) continue;
    const std::string_view first = words.front();
    if (key == "Name") status.name = value.substr(1);
    if (key == "State") status.state = first.front();
    if (key == "Threads") status.threads = number<int>(first);
    if (key == "Tgid") status.tgid = number<pid_t>(first);
    if (key == "PPid") status.parent = number<pid_t>(first);
    if (key == "TracerPid") status.tracer = number<pid_t>(first);
    if (key == "Pid" || key == "NSpid") {
      status.namespace_pid = number<pid_t>(words.back());
    }
    if (key == "Uid") status.uids = four_ids(words);
    if (key == "Gid") status.gids = four_ids(words);
    if (key == "CapPrm") {
      status.permitted_capabilities = number<std::uint64_t>(first, 16);
    }
    if (key == "CapEff") {
      status.effective_capabilities = number<std::uint64_t>(first, 16);
    }
    if (key == "CapBnd") {
      status.bounding_capabilities = number<std::uint64_t>(first, 16);
    }
    if (key == "SigCgt") {
      status.caught_signals = number<std::uint64_t>(first, 16);
    }
    if (key == "VmLib") status.library_kib = number<std::uint64_t>(first);
    if (key == "VmSize") {
      status.has_memory = true;
      status.library_kib = number<std::uint64_t>(first);  // If VmLib is absent.
    }
    if (key == "Seccomp") status.seccomp = first != "0";
  }
  return status;
}

std::vector<Mapping> parse_mappings(std::string_view text) {
  constexpr std::string_view kDeleted = " (deleted)";
  std::vector<Mapping> mappings;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    Mapping mapping;
    mapping.start = number<Address>(take_until(line, '-'), 16);
    mapping.end = number<Address>(take_until(line, ' '), 16);
    const std::string_view access = take_until(line, ' ');
    if (access.size() < 3) continue;
    mapping.readable = access[0] == 'r';
    mapping.writable = access[1] == 'w';
    mapping.executable = access[2] == 'x';
    mapping.offset = number<std::uint64_t>(take_until(line, ' '), 16);
    mapping.device = number<std::uint64_t>(take_until(line, ':'), 16) << 32;
    mapping.device |= number<std::uint64_t>(take_until(line, ' '), 16);
    mapping.inode = number<std::uint64_t>(take_until(line, ' '));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    mapping.deleted = line.ends_with(kDeleted);
    if (mapping.deleted) line.remove_suffix(kDeleted.size());
    mapping.path = line;
    // The file is read in pieces, between which a mapping can grow or move.
    if (!mappings.empty() && mapping.start < mappings.back().end) continue;
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

std::optional<Process> Process::open(pid_t pid) {
  Fd directory =
      open_at(AT_FDCWD, fmt::format("/proc/{}", pid), O_RDONLY | O_DIRECTORY);
  if (!directory) {
    throw_if_out_of_descriptors();
    return std::nullopt;
  }
  return Process(pid, std::move(directory));
}

Process Process::self() {
  auto process = open(::getpid());
  if (!process || read_link("/proc/self") != std::to_string(::getpid())) {
    throw Error(ErrorCode::kUnavailable,
                "/proc is missing, or belongs to another pid namespace",
                "mount it: mount -t proc proc /proc");
  }
  return std::move(*process);
}

std::optional<Status> Process::status() const {
  return read_status("status", directory());
}

std::optional<Status> Process::thread_status(pid_t tid) const {
  return read_status(fmt::format("task/{}/status", tid), directory());
}

std::vector<pid_t> Process::threads() const {
  return list_ids("task", directory());
}

std::vector<Mapping> Process::mappings() const {
  return parse_mappings(read_proc("maps", directory()).value_or(""));
}

std::vector<std::string> Process::read_list(const std::string& file) const {
  const std::string text = read_proc(file, directory()).value_or("");
  const auto items = split(text, std::string_view("\0", 1));
  return {items.begin(), items.end()};
}

std::vector<std::string> Process::command() const {
  return read_list("cmdline");
}

std::vector<std::string> Process::environment() const {
  return read_list("environ");
}

Nanos Stat::age() const {
  return now(CLOCK_BOOTTIME) - start_ticks * clock_tick();
}

std::optional<Stat> Process::stat() const {
  constexpr std::int64_t kExiting = 0x4;
  constexpr std::int64_t kForkedWithoutExec = 0x40;
  const std::string text = read_proc("stat", directory()).value_or("");
  const auto fields =
      split(std::string_view(text).substr(text.rfind(')') + 1), " \n");
  // Numbered as in proc(5), where the name is the second.
  const auto field = [&fields](std::size_t place) {
    return number<std::int64_t>(fields[place - 3]);
  };
  if (fields.size() < 20) return std::nullopt;
  return Stat{
      .start_ticks = field(22),
      .cpu_time = (field(14) + field(15)) * clock_tick(),
      .minor_faults = static_cast<std::uint64_t>(field(10)),
      .threads = static_cast<int>(field(20)),
      .is_fork = (field(9) & kForkedWithoutExec) != 0,
      .stack_start = fields.size() < 26 ? 0 : static_cast<Address>(field(28)),
      .wait_status = fields.size() >= 50 && (field(9) & kExiting) != 0
                         ? std::optional(static_cast<int>(field(52)))
                         : std::nullopt};
}

std::optional<Nanos> Process::age() const {
  const auto found = stat();
  return found ? std::optional(found->age()) : std::nullopt;
}

bool Process::is_fork() const { return stat().value_or(Stat{}).is_fork; }

std::string Process::cgroups() const {
  return read_proc("cgroup", directory()).value_or("");
}

Nanos Process::clock_offset() const {
  const std::string offsets =
      read_proc("timens_offsets", directory()).value_or("");
  const auto words = split(offsets, " \n");
  if (words.size() < 3 || words[0] != "monotonic") return 0;
  return number<Nanos>(words[1]) * kSecond + number<Nanos>(words[2]);
}

bool Process::dumpable() const {
  // The kernel hands the files of an undumpable process to root.
  struct ::stat file {};
  struct ::stat folder {};
  return ::fstatat(directory(), "mem", &file, 0) == 0 &&
         ::fstat(directory(), &folder) == 0 && file.st_uid == folder.st_uid;
}

std::string Process::namespace_id(std::string_view kind) const {
  return read_link(fmt::format("ns/{}", kind), directory()).value_or("");
}

bool is_loaded_object(const Mapping& mapping,
                      const std::vector<Mapping>& mappings) {
  return mapping.offset == 0 && mapping.inode != 0 && mapping.readable &&
         std::ranges::any_of(mappings, [&](const Mapping& other) {
           return other.executable && other.inode == mapping.inode &&
                  other.device == mapping.device;
         });
}

std::vector<pid_t> all_pids() { return list_ids("/proc", AT_FDCWD); }

// The last field of /proc/loadavg is the newest pid or thread id.
bool BirthWatch::saw_birth() {
  std::array<char, 128> buffer{};
  if (::pread(load_average_.get(), buffer.data(), buffer.size() - 1, 0) <= 0) {
    return true;
  }
  std::string_view id = buffer.data();
  id.remove_prefix(id.rfind(' ') + 1);
  return std::exchange(newest_id_, id) != id;
}

}  // namespace gpuprof::os
