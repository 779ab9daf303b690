#include "lib/cpython/code_cache.h"

#include <algorithm>
#include <atomic>
#include <tuple>

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxRoundBytes = 128 << 20;
constexpr std::size_t kMaxLineTableBytes = 16 << 20;
constexpr std::size_t kEntryOverhead = 512;

std::atomic<std::uint64_t> next_serial = 1;

std::size_t fingerprint_size(const Code& code) {
  std::size_t size = 0;
  for (const CopiedBytes& part : code.fingerprint) {
    size += part.bytes.size();
  }
  return size;
}

}  // namespace

std::size_t footprint(const Code& code) {
  return kEntryOverhead + fingerprint_size(code) + code.name.size() +
         code.qualified_name.size() + code.file.size() +
         sizeof(Address) * code.lines.size();
}

void CodeCache::begin_round() {
  ++round_;
  unverified_.clear();
  if (bytes_ > max_bytes_) {
    entries_.clear();
    bytes_ = 0;
  }
}

const std::shared_ptr<const Code>& CodeCache::get(Address address) {
  Entry& entry = entries_[address];
  if (entry.round == round_) return entry.code;
  entry.round = round_;
  if (entry.code) {
    unverified_.push_back(&entry);
  } else {
    if (bytes_ < kMaxRoundBytes) entry.code = read(address);
    bytes_ += entry.code ? footprint(*entry.code) : kEntryOverhead;
    if (entry.code && !fits_identity(entry)) entry.code = nullptr;
  }
  return entry.code;
}

std::shared_ptr<const Code> CodeCache::get_verified(Address address) {
  begin_round();
  std::shared_ptr<const Code> code = get(address);
  return verify() ? code : get(address);
}

void CodeCache::identify(Address address, std::span<const std::byte> identity) {
  Entry& entry = entries_[address];
  // Zeros: it could not be read.
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  if (entry.round == round_ || std::ranges::all_of(identity, is_zero)) return;
  entry.identity = identity;
  entry.identified_round = round_;
  if (entry.code && !fits_identity(entry)) entry.forget_code();
  get(address);
}

bool CodeCache::fits_identity(const Entry& entry) const {
  return entry.identified_round != round_ ||
         std::memcmp(entry.code->fingerprint.front().bytes.data(),
                     entry.identity.data(), entry.identity.size()) == 0;
}

bool CodeCache::verify() {
  // By address, so that neighbours are read together, and a string that several
  // code objects share is read once.
  parts_.clear();
  for (Entry* entry : unverified_) {
    ++entry->confirmations;
    // An identity stands in for the first part, and is of the right moment.
    const std::size_t known = entry->identified_round == round_ ? 1 : 0;
    for (const CopiedBytes& part :
         std::span(entry->code->fingerprint).subspan(known)) {
      parts_.push_back({&part, entry});
    }
  }
  unverified_.clear();
  const auto range_of = [](const Part& part) {
    return std::pair(part.expected->address, part.expected->bytes.size());
  };
  std::ranges::sort(parts_, {}, range_of);
  std::size_t size = 0;
  for (const Part& part : parts_) size += part.expected->bytes.size();
  if (buffer_.size() < size) buffer_.resize(size);

  requests_.clear();
  std::span<std::byte> space = buffer_;
  for (Part& part : parts_) {
    const auto [address, length] = range_of(part);
    if (requests_.empty() || requests_.back().address != address ||
        requests_.back().into.size() != length) {
      requests_.push_back({address, space.first(length)});
      space = space.subspan(length);
    }
    part.request = requests_.size() - 1;
  }
  objects_.memory().read_all(requests_);

  std::erase_if(parts_, [this](const Part& part) {
    const os::ReadRequest& found = requests_[part.request];
    return found.done &&
           std::memcmp(found.into.data(), part.expected->bytes.data(),
                       found.into.size()) == 0;
  });
  for (const Part& part : parts_) part.entry->forget_code();
  return parts_.empty();
}

void CodeCache::defer_stable(SharedCodes& deferred) {
  std::erase_if(unverified_, [&](const Entry* entry) {
    if (entry->is_stable()) deferred.push_back(entry->code);
    return entry->is_stable();
  });
}

void CodeCache::trust_stable(Address leaf) {
  std::erase_if(unverified_, [leaf](const Entry* entry) {
    return entry->is_stable() && entry->code->address != leaf;
  });
}

void CodeCache::keep_stale(SharedCodes& codes) {
  begin_round();
  for (const auto& code : codes) get(code->address);
  std::ignore = verify();
  std::erase_if(codes, [this](const auto& code) {
    return entries_[code->address].code == code;
  });
}

bool CodeCache::is_code_type(Address object, Address type) {
  if (code_type_ == 0 && objects_.type_name(object) == "code") {
    code_type_ = type;
  }
  return type != 0 && type == code_type_;
}

std::shared_ptr<const Code> CodeCache::read(Address address) {
  const Layout& layout = objects_.layout();
  std::string header(layout.code_size, '\0');
  const auto header_bytes = std::as_writable_bytes(std::span(header));
  const auto pointer = [&](Offset field) {
    return load<Address>(header_bytes.data(), field);
  };
  const auto number = [&](Offset field) -> std::uint64_t {
    return field == kAbsent ? 0
                            : load<std::uint32_t>(header_bytes.data(), field);
  };
  if (!objects_.memory().read(address, header_bytes) ||
      !is_code_type(address, pointer(layout.object_type))) {
    return nullptr;
  }

  const auto name = objects_.string(pointer(layout.code_name));
  const auto file = objects_.string(pointer(layout.code_file));
  const auto qualified = layout.code_qualname == kAbsent
                             ? name
                             : objects_.string(pointer(layout.code_qualname));
  const auto lines =
      objects_.bytes(pointer(layout.code_lines), kMaxLineTableBytes);
  if (!name || !file || !qualified || !lines) return nullptr;

  auto code = std::make_shared<Code>();
  code->serial = next_serial++;
  code->address = address;
  code->name = name->utf8;
  code->qualified_name = qualified->utf8;
  code->file = file->utf8;
  code->wants_self =
      wants_self_ != nullptr && wants_self_(code->file, code->name);
  code->first_line =
      std::max(0, load<int>(header_bytes.data(), layout.code_first_line));
  code->lines = LineTable(lines->bytes, code->first_line, minor_);
  code->truncated = name->truncated || file->truncated ||
                    lines->bytes.size() == kMaxLineTableBytes;
  if (layout.code_first_traceable != kAbsent) {
    code->bytecode_size = 2 * pointer(layout.object_length);
    code->first_traceable = 2 * number(layout.code_first_traceable);
    code->frame_size =
        layout.frame_size + sizeof(Address) * (number(layout.code_locals) +
                                               number(layout.code_stack));
  }

  code->fingerprint.push_back(
      {address + layout.code_first_line,
       header.substr(layout.code_first_line, identity_size(layout))});
  if (number(layout.code_version) == 0) {
    // Strings and tables are reused along with the code object, so only their
    // contents tell old from new.
    code->fingerprint.insert(code->fingerprint.end(),
                             {name->source, file->source, *lines});
    if (qualified->source.address != name->source.address) {
      code->fingerprint.push_back(qualified->source);
    }
  }
  return code;
}

}  // namespace gpuprof::cpython
