// Takes host memory in each way that the pool "host" samples. For ctypes.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <string_view>

namespace {

void* take_one(std::string_view way, std::size_t size) {
  void* block = nullptr;
  if (way == "malloc") return std::malloc(size);
  if (way == "calloc") return std::calloc(size / 2, 2);
  if (way == "realloc") return std::realloc(std::malloc(16), size);
  if (way == "aligned_alloc") return std::aligned_alloc(64, size);
  if (way == "new") return new char[size];
  if (way == "mmap") {
    return ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  return ::posix_memalign(&block, 64, size) == 0 ? block : nullptr;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(clang-analyzer-*): it is meant to leak.
void take(const char* way, int count, int size, bool keep) {
  for (int i = 0; i < count; ++i) {
    void* volatile block = take_one(way, size);
    std::memset(block, 1, size);
    if (keep) continue;
    if (std::strcmp(way, "new") == 0) {
      delete[] static_cast<char*>(block);
    } else if (std::strcmp(way, "mmap") == 0) {
      ::munmap(block, size);
    } else {
      std::free(block);
    }
  }
}

int bad_alloc_is_caught() {
  try {
    void* volatile block = ::operator new (std::size_t{1} << 60);
    ::operator delete(block);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}
// NOLINTEND(clang-analyzer-*)

// What this library's GOT holds.
void* address_of_calloc() { return reinterpret_cast<void*>(&std::calloc); }

// Ordinary C++ that does little but allocate.
std::size_t count_words(int count) {
  std::map<std::string, int> counts;
  for (int i = 0; i < count; ++i) {
    // Not std::to_string(), whose static table would keep this library loaded.
    std::string word = "a word that is too long to be inline ";
    for (int rest = i % 999; rest > 0; rest /= 10) {
      word += static_cast<char>('0' + rest % 10);
    }
    ++counts[word];
  }
  return counts.size();
}
}
#pragma GCC visibility pop
