#include "agent/environment.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "lib/control/agent_endpoint.h"
#include "lib/os/clock.h"
#include "lib/os/file.h"

// Neither getenv() nor setenv() is used here. Bash has its own, which do not
// work before its main(), and setenv() frees what another thread may be
// reading.
namespace gpuprof::agent {
namespace {

const char* own_path() {
  Dl_info info{};
  return ::dladdr(reinterpret_cast<void*>(&own_path), &info) != 0
             ? info.dli_fname
             : nullptr;
}

const char* value_of(std::string_view variable) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with(variable) &&
        text.substr(variable.size()).starts_with('=')) {
      return *entry + variable.size() + 1;
    }
  }
  return nullptr;
}

// Leaves no error behind for the program's own dlerror().
void* find_symbol(const char* name) {
  void* symbol = ::dlsym(RTLD_DEFAULT, name);
  if (symbol == nullptr) ::dlerror();
  return symbol;
}

}  // namespace

bool was_preloaded() {
  const char* list = value_of("LD_PRELOAD");
  if (list == nullptr || own_path() == nullptr) return false;
  const std::string_view path = own_path();
  return !path.starts_with("/proc/") &&
         std::string_view(list).find(path.substr(path.rfind('/') + 1)) !=
             std::string_view::npos;
}

bool memory_capture_awaits_python() {
  const char* until = value_of(control::kCaptureUntilVariable);
  return until != nullptr &&
         value_of(control::kCaptureMemoryVariable) != nullptr &&
         now() < std::atoll(until) && find_symbol("Py_Initialize") != nullptr;
}

bool fork_warning_is_fatal() {
  constexpr unsigned long kFirstToRaise = 0x030F0000;
  const auto* version =
      static_cast<const unsigned long*>(find_symbol("Py_Version"));
  if (version == nullptr || *version < kFirstToRaise) return false;
  const char* filters = value_of("PYTHONWARNINGS");
  if (filters != nullptr && std::strstr(filters, "error") != nullptr) {
    return true;
  }
  const std::string command = os::read_file("/proc/self/cmdline").value_or("");
  return command.find("Werror") != command.npos ||
         command.find(std::string_view("W\0error", 7)) != command.npos;
}

void offer_agent(const char* variable) {
  if (value_of(variable) != nullptr || environ == nullptr) return;
  std::size_t count = 0;
  while (environ[count] != nullptr) ++count;
  char* path = ::realpath(own_path(), nullptr);
  auto** entries = static_cast<char**>(std::calloc(count + 2, sizeof(char*)));
  if (path != nullptr && entries != nullptr &&
      ::asprintf(&entries[count], "%s=%s", variable, path) > 0) {
    std::copy_n(environ, count, entries);
    environ = entries;
  } else {
    std::free(entries);
  }
  std::free(path);
}

}  // namespace gpuprof::agent
