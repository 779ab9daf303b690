// Reads what Objects does not: slots, classes, deques and long texts. As there,
// a bad pointer gives an empty result.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/cpython/objects.h"

namespace gpuprof::cpython {

// One of the __slots__ of the object's own class, or such a member of a
// built-in type as a function's __globals__.
Address member(const Objects& objects, Address object, std::string_view name);

// The dict of a class that was defined in Python.
Address class_dict(const Objects& objects, Address type);

bool is_callable_type(const Objects& objects, Address type);

// The last `most` of each, in order.
std::vector<Address> deque_tail(const Objects& objects, Address deque,
                                std::size_t most);
std::vector<Address> list_tail(const Objects& objects, Address list,
                               std::size_t most);

// A whole str in UTF-8. Empty for another type, or past `most` characters.
std::optional<std::string> whole_text(const Objects& objects, Address object,
                                      std::size_t most = kMaxStringLength);

}  // namespace gpuprof::cpython
