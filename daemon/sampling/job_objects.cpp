#include "daemon/sampling/job_objects.h"

#include "lib/cpython/builtins/builtins.h"

namespace gpuprof::sampling {
namespace {

// A read takes about a microsecond, and so does copying and decoding this many
// bytes.
constexpr std::int64_t kReadsOfRound = 300'000;
constexpr std::size_t kBytesOfRead = 256;

}  // namespace

JobObjects::JobObjects(Program program)
    : program_(std::move(program)),
      objects_(*this, program_.runtime.layout),
      codes_(*this, program_.runtime) {}

void JobObjects::begin_round() { reads_left_ = kReadsOfRound; }

bool JobObjects::can_be_trusted() {
  return !is_spent() && program_.image.is_current();
}

bool JobObjects::charge(std::size_t bytes) {
  reads_left_ -= static_cast<std::int64_t>(1 + bytes / kBytesOfRead);
  return !is_spent();
}

std::size_t JobObjects::read_some(Address address, std::span<std::byte> into) {
  return charge(into.size()) ? program_.image.memory().read_some(address, into)
                             : 0;
}

void JobObjects::read_all(std::span<os::ReadRequest> requests) {
  for (os::ReadRequest& request : requests) {
    request.done = false;
    charge(request.into.size());
  }
  if (!is_spent()) program_.image.memory().read_all(requests);
}

Address JobObjects::global(const frameworks::ModuleAttribute& name) {
  // sys.modules is slow to search, and PyTorch's modules are never unloaded.
  Address& module = modules_[name.module];
  if (module == 0) module = objects_.module(program_.interpreter, name.module);
  return module == 0 ? 0 : objects_.attribute(module, name.name);
}

std::vector<cpython::Objects::Item> JobObjects::entries(Address dict) const {
  if (objects_.shape_of(dict) != cpython::Shape::kDict) return {};
  return objects_.dict_items(dict);
}

Address JobObjects::value_in(const std::vector<cpython::Objects::Item>& entries,
                             std::string_view key) const {
  const cpython::Objects::Item* item = objects_.find_item(entries, key);
  return item == nullptr ? 0 : item->value;
}

std::string JobObjects::text(Address object) const {
  return cpython::whole_text(objects_, object).value_or("");
}

std::optional<std::uint64_t> JobObjects::number(Address object) const {
  if (objects_.type_name(object) != "int") return std::nullopt;
  return objects_.natural_number(object);
}

std::optional<JobFunction> JobObjects::function(Address code) {
  const auto found = codes_.read(code);
  if (!found || found->truncated) return std::nullopt;
  return JobFunction{found->name, found->qualified_name, found->file,
                     found->first_line};
}

}  // namespace gpuprof::sampling
