#include "lib/cpython/tasks/greenlets.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "lib/cpython/builtins/builtins.h"
#include "lib/cpython/tasks/tracked_objects.h"

namespace gpuprof::cpython {
namespace {

constexpr std::string_view kGreenletType = "greenlet.greenlet";
constexpr std::size_t kMaxGreenletDepth = 10'000;
constexpr std::size_t kMaxGreenletName = 200;
constexpr std::size_t kMaxTypesTried = 100'000;

// A parked greenlet points to its innermost frame object, and any other holds
// null there. The field's place depends on the releases of both greenlet and
// Python, but lies within this many words, and no other field is a frame.
constexpr std::size_t kGreenletWords = 16;

// Learns from the first parked greenlet where all have that field.
class TopFrameFinder {
 public:
  TopFrameFinder(const Objects& objects, Address greenlet_type)
      : objects_(objects),
        pointer_(objects.layout().object_size + 2 * kWord),
        has_pointer_(objects.memory().pointer(
                         greenlet_type + objects.layout().type_basic_size) ==
                     pointer_ + kWord) {}

  // The field's address, or null.
  Address find(Address greenlet) {
    os::Memory& memory = objects_.memory();
    const Address fields =
        has_pointer_ ? memory.pointer(greenlet + pointer_) : greenlet;
    for (Address at = kWord; offset_ == 0 && at < kGreenletWords * kWord;
         at += kWord) {
      if (objects_.type_name(memory.pointer(fields + at)) == "frame") {
        offset_ = at;
      }
    }
    return offset_ == 0 ? 0 : fields + offset_;
  }

 private:
  const Objects& objects_;
  // From greenlet 2, the object has only its weak references, its dict and a
  // pointer to the fields.
  Address pointer_;
  bool has_pointer_;
  Address offset_ = 0;
};

// gevent keeps the name that a program gave in the dict.
std::string greenlet_name(const Objects& objects, Address greenlet) {
  if (auto name = whole_text(objects, objects.attribute(greenlet, "name"),
                             kMaxGreenletName)) {
    return std::move(*name);
  }
  const std::string type = objects.type_name(greenlet);
  return type.substr(type.rfind('.') + 1);
}

// Where a frame lies, and what it is doing.
struct FrameState {
  FrameState(Address frame, const FrameFields& fields)
      : address(frame),
        previous(fields.previous()),
        code(fields.code()),
        instruction(fields.instruction()) {}
  bool operator==(const FrameState&) const = default;

  Address address;
  Address previous;
  Address code;
  Address instruction;
};

// A busy greenlet runs and parks again many times during one walk, which then
// joins frames of different moments. A second walk can be torn the same way. So
// the frames are copied again in one go, each between two signs that the
// greenlet is parked, and several times over.
bool stays_parked(const Objects& objects, Address top_frame, Address object,
                  std::span<const FrameState> frames) {
  constexpr int kParkedChecks = 3;
  const Layout& layout = objects.layout();
  const auto size = static_cast<std::size_t>(layout.frame_size);
  std::vector<Address> tops(frames.size() + 1);
  std::vector<std::byte> bytes(frames.size() * size);
  std::vector<os::ReadRequest> requests = {{top_frame, bytes_of(tops.back())}};
  for (std::size_t i = 0; i < frames.size(); ++i) {
    requests.push_back(
        {frames[i].address, std::span(bytes).subspan(i * size, size)});
    requests.push_back({top_frame, bytes_of(tops[i])});
  }
  for (int check = 0; check < kParkedChecks; ++check) {
    objects.memory().read_all(requests);
    if (!std::ranges::all_of(requests, &os::ReadRequest::done) ||
        std::ranges::count(tops, object) != std::ssize(tops)) {
      return false;
    }
    for (std::size_t i = 0; i < frames.size(); ++i) {
      const FrameFields fields(&bytes[i * size], layout);
      if (frames[i] != FrameState(frames[i].address, fields)) return false;
    }
  }
  return objects.frame_in(object) == frames.front().address;
}

}  // namespace

SuspendedStack greenlet_stack(const Objects& objects, CodeCache& codes,
                              Address top_frame) {
  const Layout& layout = objects.layout();
  const Address object = objects.memory().pointer(top_frame);
  if (object == 0 || objects.type_name(object) != "frame") return {};
  SuspendedStack stack;
  std::vector<FrameState> states;
  std::vector<std::byte> bytes(layout.frame_size);
  const FrameFields fields(bytes.data(), layout);
  Address frame = objects.frame_in(object);
  for (; frame != 0 && states.size() < kMaxGreenletDepth;
       frame = fields.previous()) {
    // Entry frames lay on the C stack, which another greenlet now uses.
    // From 3.0.3, greenlet links past them.
    if (!objects.memory().read(frame, bytes) || fields.is_entry_shim()) break;
    states.emplace_back(frame, fields);
    auto code = codes.get_verified(fields.code());
    const auto offset =
        code ? fields.bytecode_offset(objects.memory(), *code) : std::nullopt;
    if (!offset) break;
    if (const auto line = fields.line(*code, *offset)) {
      stack.frames.push_back({std::move(code), *line});
      stack.addresses.push_back(frame);
    }
  }
  if (states.empty() || !stays_parked(objects, top_frame, object, states)) {
    return {};
  }
  stack.truncated = frame != 0;
  std::ranges::reverse(stack.frames);
  std::ranges::reverse(stack.addresses);
  return stack;
}

ParkedGreenlets parked_greenlets(const Objects& objects, CodeCache& codes,
                                 const Interpreter& interpreter) {
  const Address greenlet_type = objects.attribute(
      objects.module(interpreter.address, "greenlet"), "greenlet");
  if (objects.name_of_type(greenlet_type) != kGreenletType) return {};

  // Neither greenlet nor gevent keeps a list of them.
  std::set<Address> greenlets;
  std::unordered_map<Address, bool> is_greenlet;
  ParkedGreenlets parked;
  bool has_room = true;
  parked.is_whole = visit_tracked_objects(
      objects, interpreter, [&](Address object, Address type) {
        has_room =
            is_greenlet.size() < kMaxTypesTried && greenlets.size() < kMaxTasks;
        if (!has_room) return;
        const auto [known, is_new] = is_greenlet.try_emplace(type);
        if (is_new) known->second = objects.is_subtype(type, kGreenletType);
        if (known->second) greenlets.insert(object);
      });

  TopFrameFinder finder(objects, greenlet_type);
  std::size_t frames = 0;
  for (const Address greenlet : greenlets) {
    const Address top_frame = finder.find(greenlet);
    SuspendedStack stack = greenlet_stack(objects, codes, top_frame);
    if (stack.frames.empty()) continue;
    if ((frames += stack.frames.size()) > kMaxTaskFrames) {
      has_room = false;
      break;
    }
    parked.tasks.push_back({.name = greenlet_name(objects, greenlet),
                            .handle = top_frame,
                            .is_greenlet = true,
                            .stack = std::move(stack)});
  }
  parked.is_whole = parked.is_whole && has_room;
  std::ranges::stable_sort(parked.tasks, {}, &Task::name);
  return parked;
}

}  // namespace gpuprof::cpython
