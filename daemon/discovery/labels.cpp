#include "daemon/discovery/labels.h"

#include <sys/stat.h>

#include <array>

#include "daemon/discovery/job.h"
#include "daemon/discovery/rank.h"
#include "lib/base/text.h"
#include "lib/frameworks/names.h"

namespace gpuprof::discovery {
namespace {

constexpr auto kLaunchVariables = std::to_array<std::string_view>(
    {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONHOME", "PYTHONPATH",
     "CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES"});

constexpr std::size_t kLongest = 256;  // Of a name or a value.
constexpr std::size_t kMaxVariables = 4096;

// A virtual environment's python is a link, and works only by that name.
std::string executable_of(const os::Process& process,
                          const cpython::Objects& objects,
                          Address interpreter) {
  const auto named = objects.string(
      objects.attribute(objects.module(interpreter, "sys"), "executable"));
  const os::Fd root = os::open_at(process.directory(), "root", O_PATH);
  const os::Fd file =
      named ? os::open_regular_in_root(root.get(), named->utf8) : os::Fd();
  struct stat found {};
  struct stat running {};
  if (file && ::fstat(file.get(), &found) == 0 &&
      ::fstatat(process.directory(), "exe", &running, 0) == 0 &&
      found.st_dev == running.st_dev && found.st_ino == running.st_ino) {
    return named->utf8;
  }
  return os::read_link("exe", process.directory()).value_or("");
}

}  // namespace

Environment initial_environment(const os::Process& process) {
  Environment environment;
  for (const std::string& entry : process.environment()) {
    const std::size_t equals = entry.find('=');
    if (equals != entry.npos) {
      environment.emplace(entry.substr(0, equals),
                          entry.substr(equals + 1, kLongest));
    }
  }
  return environment;
}

// os.environ has what the program set after its start, and /proc has not.
Environment current_environment(const os::Process& process,
                                const cpython::Objects& objects,
                                Address interpreter) {
  Environment environment;
  const Address mapping =
      objects.attribute(objects.module(interpreter, "os"), "environ");
  for (const auto& item :
       objects.dict_items(objects.attribute(mapping, "_data"))) {
    const auto key = objects.bytes(item.key, kLongest);
    const auto value = objects.bytes(item.value, kLongest);
    if (!key || !value ||
        !environment.emplace(key->bytes, value->bytes).second ||
        environment.size() == kMaxVariables) {
      break;
    }
  }
  return environment.empty() ? initial_environment(process) : environment;
}

void describe_launch(const os::Process& process,
                     const cpython::Objects& objects, Address interpreter,
                     v1::Process& record) {
  record.set_executable(
      valid_utf8(executable_of(process, objects, interpreter)));
  record.set_directory(
      valid_utf8(os::read_link("cwd", process.directory()).value_or("")));
  record.clear_variables();
  if (!record.cuda()) return;
  // As the loaders saw them, whatever the program has set since.
  for (const std::string& entry : process.environment()) {
    const std::string_view name =
        std::string_view(entry).substr(0, entry.find('='));
    if (std::ranges::count(kLaunchVariables, name) > 0 &&
        record.variables_size() < std::ssize(kLaunchVariables)) {
      record.add_variables(valid_utf8(entry));
    }
  }
}

void label_from_environment(const os::Process& process,
                            const cpython::Objects& objects,
                            Address interpreter, v1::Process& record) {
  const Environment environment =
      current_environment(process, objects, interpreter);
  if (const auto rank = rank_of(process, environment, objects, interpreter)) {
    record.set_rank(*rank);
  }
  if (const std::string job = Job(environment).label(); !job.empty()) {
    record.set_job(valid_utf8(job));
  }
}

std::string_view role_from_stack(const cpython::Stack& stack) {
  // A forked child still has its parent's frames, so the innermost one counts.
  for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend();
       ++frame) {
    const std::string_view role =
        frameworks::role_of(frame->code->file, frame->code->name);
    if (!role.empty()) return role;
  }
  return {};
}

}  // namespace gpuprof::discovery
