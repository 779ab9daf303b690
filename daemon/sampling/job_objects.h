#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "daemon/sampling/batch.h"
#include "lib/cpython/code_cache.h"
#include "lib/frameworks/names.h"

namespace gpuprof::sampling {

// A Python function, as its code object tells.
struct JobFunction {
  std::string name;
  std::string qualified_name;
  std::string file;
  int first_line = 0;

  bool operator==(const JobFunction&) const = default;
};

// The objects of one process, to be read in rounds of limited work. So a
// structure that is huge, or made to trap a reader, only ends the round.
class JobObjects final : private os::Memory {
 public:
  explicit JobObjects(Program program);
  JobObjects(const JobObjects&) = delete;
  JobObjects& operator=(const JobObjects&) = delete;

  const Program& program() const { return program_; }

  void begin_round();
  // Then every read fails until the next round.
  bool is_spent() const { return reads_left_ < 0; }
  // Whether what this round has read is whole, and of the same program.
  [[nodiscard]] bool can_be_trusted();

  const cpython::Objects& operator*() const { return objects_; }
  const cpython::Objects* operator->() const { return &objects_; }

  // These give null or nothing for what is missing, or of another type.
  Address global(const frameworks::ModuleAttribute& name);
  std::vector<cpython::Objects::Item> entries(Address dict) const;
  Address value_in(const std::vector<cpython::Objects::Item>& entries,
                   std::string_view key) const;
  std::string text(Address object) const;
  std::optional<std::uint64_t> number(Address object) const;
  std::optional<JobFunction> function(Address code);
  std::shared_ptr<const cpython::Code> code(Address address) {
    return codes_.read(address);
  }

 private:
  std::size_t read_some(Address address, std::span<std::byte> into) override;
  void read_all(std::span<os::ReadRequest> requests) override;
  bool charge(std::size_t bytes);

  Program program_;
  std::int64_t reads_left_ = 0;
  cpython::Objects objects_;
  cpython::CodeCache codes_;
  std::map<std::string_view, Address> modules_;
};

}  // namespace gpuprof::sampling
