#include "lib/cpython/variables/variables.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string_view>

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxVariableName = 100;
constexpr std::size_t kMaxSlotsTried = 1024;

struct Slot {
  Address name = 0;
  bool is_argument = false;
  bool is_cell = false;
};

class CodeNames {
 public:
  CodeNames(const Objects& objects, Address code)
      : objects_(objects), layout_(objects.layout()), code_(code) {}

  // In the order in which a frame has them.
  std::vector<Slot> slots() {
    std::vector<Slot> slots;
    const std::size_t arguments = argument_count();
    for (const Address name : names(layout_.code_local_names)) {
      slots.push_back({name, slots.size() < arguments});
    }
    if (layout_.code_local_kinds == kAbsent) {
      add_separate_cells(slots, arguments);
    } else {
      mark_cells(slots);
    }
    return slots;
  }

  bool is_whole() const { return is_whole_; }

 private:
  std::size_t number(Offset field) const {
    return objects_.memory().value<std::uint32_t>(code_ + field).value_or(0);
  }

  std::size_t argument_count() const {
    constexpr std::size_t kStarArguments = 0x4;  // CO_VARARGS.
    constexpr std::size_t kStarKeywords = 0x8;   // CO_VARKEYWORDS.
    return number(layout_.code_arguments) +
           number(layout_.code_keyword_arguments) +
           std::popcount(number(layout_.code_flags) &
                         (kStarArguments | kStarKeywords));
  }

  // Once one tuple is cut, the places of the next one's slots are unknown.
  std::vector<Address> names(Offset field) {
    if (!is_whole_) return {};
    os::Memory& memory = objects_.memory();
    const Address tuple = memory.pointer(code_ + field);
    const std::size_t length = objects_.length(tuple);
    std::vector<Address> names(std::min(length, kMaxSlotsTried));
    if (!memory.read(tuple + layout_.tuple_items,
                     std::as_writable_bytes(std::span(names)))) {
      names.clear();
    }
    is_whole_ = names.size() == length;
    return names;
  }

  // Until 3.10 the cells come last, and an argument that is captured moves from
  // its own slot into one of them. Names are interned.
  void add_separate_cells(std::vector<Slot>& slots, std::size_t arguments) {
    arguments = std::min(arguments, slots.size());
    for (const Offset field :
         {layout_.code_cell_names, layout_.code_free_names}) {
      for (const Address name : names(field)) {
        const bool is_argument =
            std::ranges::count(std::span(slots).first(arguments), name,
                               &Slot::name) > 0;
        slots.push_back({name, is_argument, true});
      }
    }
  }

  void mark_cells(std::vector<Slot>& slots) const {
    constexpr unsigned kCellOrFree = 0x40 | 0x80;  // CO_FAST_CELL and _FREE.
    const auto kinds = objects_.bytes(
        objects_.memory().pointer(code_ + layout_.code_local_kinds),
        slots.size());
    slots.resize(kinds ? kinds->bytes.size() : 0);
    for (std::size_t i = 0; kinds && i < slots.size(); ++i) {
      slots[i].is_cell =
          (static_cast<unsigned char>(kinds->bytes[i]) & kCellOrFree) != 0;
    }
  }

  const Objects& objects_;
  const Layout& layout_;
  Address code_;
  bool is_whole_ = true;
};

std::string variable_name(const Objects& objects, Address name) {
  const auto text = objects.string(name, kMaxVariableName);
  return !text ? "" : text->truncated ? text->utf8 + "..." : text->utf8;
}

void add_slots(const Objects& objects, Address frame, const Code& code,
               std::size_t most, Variables& variables) {
  const Layout& layout = objects.layout();
  CodeNames names(objects, code.address);
  const std::vector<Slot> slots = names.slots();
  std::vector<Address> values(slots.size());
  variables.is_whole = objects.memory().read(
      frame + layout.frame_locals, std::as_writable_bytes(std::span(values)));
  if (!variables.is_whole) return;
  variables.is_whole = names.is_whole();
  for (std::size_t i = 0; i < slots.size(); ++i) {
    // From 3.14 the low bits are tags.
    Address object = values[i] & ~(kWord - 1);
    // A frame makes its cells with its first instructions, and a comprehension
    // may borrow the slot of one.
    if (slots[i].is_cell && objects.type_name(object) == "cell") {
      object = objects.memory().pointer(object + layout.cell_value);
    }
    if (object == 0) continue;
    if (variables.bound.size() == most) {
      variables.is_whole = false;
      return;
    }
    variables.bound.push_back(
        {variable_name(objects, slots[i].name), slots[i].is_argument, object});
  }
}

bool is_definition(const Objects& objects, Address object) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"module", "function", "builtin_function_or_method"});
  return std::ranges::count(kTypes, objects.type_name(object)) > 0 ||
         objects.is_instance(object, "type");
}

void add_globals(const Objects& objects, Address frame, std::size_t most,
                 Variables& variables) {
  const Address globals =
      objects.memory().pointer(frame + objects.layout().frame_globals);
  if (objects.length(globals) > kMaxSlotsTried) {
    variables.is_whole = false;
    return;
  }
  for (const Objects::Item& item : objects.dict_items(globals)) {
    if (objects.shape_of(item.key) != Shape::kString) continue;
    std::string name = variable_name(objects, item.key);
    if ((name.starts_with("__") && name.ends_with("__")) ||
        is_definition(objects, item.value)) {
      continue;
    }
    if (variables.bound.size() == most) {
      variables.is_whole = false;
      return;
    }
    variables.bound.push_back({std::move(name), false, item.value});
  }
}

}  // namespace

Variables variables_of(const Objects& objects, Address frame, const Code& code,
                       std::size_t most) {
  Variables variables;
  add_slots(objects, frame, code, most, variables);
  if (code.name == "<module>") add_globals(objects, frame, most, variables);
  std::ranges::stable_sort(variables.bound, std::greater{},
                           &Variable::is_argument);
  return variables;
}

}  // namespace gpuprof::cpython
