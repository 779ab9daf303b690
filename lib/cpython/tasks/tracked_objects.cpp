#include "lib/cpython/tasks/tracked_objects.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <optional>
#include <vector>

namespace gpuprof::cpython {
namespace {

// These bound the work to a few seconds.
constexpr std::size_t kMaxTrackedObjects = 20'000'000;
constexpr std::size_t kMaxBlockReads = 1'000'000;
constexpr int kMaxRepairs = 10'000;
constexpr std::size_t kRememberedNodes = 4096;

// A PyGC_Head, and the start of the object that follows it.
struct GcNode {
  Address next = 0;  // The low bits of both links are flags.
  Address previous = 0;
  Address references = 0;
  Address type = 0;
};

// Neighbours in a list were mostly allocated together, so one system call
// serves many nodes.
class NodeCache {
 public:
  explicit NodeCache(os::Memory& memory) : memory_(memory), blocks_(kBlocks) {}

  bool is_spent() const { return reads_ > kMaxBlockReads; }

  std::optional<GcNode> cached(Address address) {
    const Address offset = address % kBlockBytes;
    if (offset + sizeof(GcNode) > kBlockBytes) return fresh(address);
    Block& block = block_of(address);
    if (block.start != address - offset) {
      ++reads_;
      block.start = memory_.read(address - offset, block.bytes)
                        ? address - offset
                        : kNoBlock;
      if (block.start == kNoBlock) return std::nullopt;
    }
    return without_flags(load<GcNode>(&block.bytes[offset]));
  }

  std::optional<GcNode> fresh(Address address) {
    ++reads_;
    const auto node = memory_.value<GcNode>(address);
    return node ? std::optional(without_flags(*node)) : std::nullopt;
  }

  void forget(Address address) { block_of(address).start = kNoBlock; }

 private:
  static constexpr std::size_t kBlockBytes = 4096;  // No page is smaller.
  static constexpr std::size_t kBlocks = 1024;
  static constexpr Address kNoBlock = 1;

  struct Block {
    Address start = kNoBlock;
    std::array<std::byte, kBlockBytes> bytes = {};
  };

  static GcNode without_flags(GcNode node) {
    node.next &= ~(kWord - 1);
    node.previous &= ~(kWord - 1);
    return node;
  }
  Block& block_of(Address address) {
    return blocks_[address / kBlockBytes % kBlocks];
  }

  os::Memory& memory_;
  std::vector<Block> blocks_;
  std::size_t reads_ = 0;
};

// The job runs on, and frees objects under the walk. A link counts only if the
// node that it leads to links back.
class ListWalker {
 public:
  using Visit = std::function<void(Address object, Address type)>;

  ListWalker(os::Memory& memory, const Visit& visit)
      : cache_(memory), visit_(visit) {}

  bool walk(Address head, std::span<const Address> heads) {
    // Each node that was passed, and last the one whose link is next.
    std::deque<Address> trail = {head};
    Address next = cache_.fresh(head).value_or(GcNode{}).next;
    while (next != head) {
      // A collection has moved these objects to another list.
      if (std::ranges::count(heads, next) > 0) return false;
      if (++visited_ > kMaxTrackedObjects || cache_.is_spent()) return false;
      const auto node = cache_.cached(next);
      if (node && node->previous == trail.back()) {
        visit_(next + offsetof(GcNode, references), node->type);
        if (trail.size() == kRememberedNodes) trail.pop_front();
        trail.push_back(next);
        next = node->next;
        continue;
      }
      const auto repaired = next_after_change(trail);
      if (!repaired) return false;
      next = *repaired;
    }
    return true;
  }

 private:
  // Backs up to the last node that is still linked to the one before it.
  std::optional<Address> next_after_change(std::deque<Address>& trail) {
    if (++repairs_ > kMaxRepairs) return std::nullopt;
    while (trail.size() > 1 &&
           cache_.fresh(trail[trail.size() - 2]).value_or(GcNode{}).next !=
               trail.back()) {
      trail.pop_back();
    }
    const auto node = cache_.fresh(trail.back());
    if (!node || node->next == 0) return std::nullopt;
    cache_.forget(node->next);
    return node->next;
  }

  NodeCache cache_;
  const Visit& visit_;
  std::size_t visited_ = 0;
  int repairs_ = 0;
};

}  // namespace

bool visit_tracked_objects(
    const Objects& objects, const Interpreter& interpreter,
    const std::function<void(Address object, Address type)>& visit) {
  constexpr int kAttempts = 3;
  const Layout& layout = objects.layout();
  if (layout.gc_generations == kAbsent) return false;
  // Youngest first, which is the way that objects move.
  const Address first = interpreter.gc + layout.gc_generations;
  const Address size = layout.gc_generation_size;
  const std::array heads = {first, first + size, first + 2 * size,
                            interpreter.gc + layout.gc_frozen};
  ListWalker walker(objects.memory(), visit);
  bool is_whole = true;
  for (const Address head : heads) {
    int attempts = kAttempts;
    // A collection keeps some objects in lists of its own.
    while (attempts > 0 &&
           (!walker.walk(head, heads) ||
            read_locks(objects.memory(), layout, interpreter).collecting)) {
      --attempts;
    }
    is_whole = is_whole && attempts > 0;
  }
  return is_whole;
}

}  // namespace gpuprof::cpython
