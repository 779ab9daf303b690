// SPDX-License-Identifier: MIT OR GPL-2.0-only
//
// The kernel's half of BpfCopier. It copies what it is told to, and knows
// nothing of Python. Neither program is attached to anything: each runs only
// when BpfCopier calls it.

#include <linux/bpf.h>
// These need the types above.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "daemon/sampling/bpf/exchange.h"

// The kernel lends bpf_probe_read_user() only to programs that say this.
char program_license[] SEC("license") = "Dual MIT/GPL";

// Only the fields that are used. libbpf finds their offsets in the kernel's
// BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), \
                             apply_to = record)
struct hlist_node {
  struct hlist_node* next;
};
struct hlist_head {
  struct hlist_node* first;
};
struct pid {
  struct hlist_head tasks[1];
};
struct inode {
  unsigned long i_ino;
};
struct proc_inode {
  struct pid* pid;
  struct inode vfs_inode;
};
struct file {
  struct inode* f_inode;
};
struct fdtable {
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct thread_info {
  __u32 cpu;
};
struct task_struct {
  struct thread_info thread_info;
  void* stack;
  int on_cpu;
  unsigned int cpu;  // Until Linux 5.15. It is in thread_info since.
  int pid;
  struct hlist_node pid_links[1];
  unsigned long nvcsw;
  unsigned long nivcsw;
  struct files_struct* files;
};
#pragma clang attribute pop

struct Exchange exchange;

enum { kWindowBytes = 3072 };
struct {
  __u64 start;
  __u64 end;
  __u64 last_node;
  __u64 last_pointer;
  __u8 bytes[kWindowBytes + 2 * kMaxNodeBytes];
} window SEC(".data.window");

// The verifier sees a bound only on the very register that is then used.
static __always_inline __u64 at_most(__u64 value, __u64 limit) {
  asm volatile("" : "+r"(value));
  if (value > limit) value = limit;
  asm volatile("" : "+r"(value));
  return value;
}

static __always_inline int read_user(void* into, __u64 size, __u64 address) {
  return bpf_probe_read_user(into, size, (const void*)address) == 0;
}

// An open file of /proc holds on to its thread, whatever the pid namespace, and
// whoever gets the thread's id next.
static __always_inline struct task_struct* thread_of(__u32 descriptor) {
  struct task_struct* caller = (struct task_struct*)bpf_get_current_task();
  struct file** files = BPF_CORE_READ(caller, files, fdt, fd);
  struct file* file = 0;
  bpf_probe_read_kernel(&file, sizeof(void*), files + descriptor);
  struct proc_inode* node = (void*)BPF_CORE_READ(file, f_inode) -
                            bpf_core_field_offset(struct proc_inode, vfs_inode);
  void* link = BPF_CORE_READ(node, pid, tasks[0].first);
  return link ? link - bpf_core_field_offset(struct task_struct, pid_links) : 0;
}

// They lie at the same place in every thread's kernel stack. The helper that
// knows the place takes only the current thread.
static __always_inline int read_registers(struct task_struct* thread) {
  struct task_struct* current = bpf_get_current_task_btf();
  const long pointer = bpf_task_pt_regs(current);
  __u64 own = 0;  // The same as a number, which may be computed with.
  bpf_probe_read_kernel(&own, sizeof own, &pointer);
  const __u64 offset = own - (__u64)BPF_CORE_READ(current, stack);
  return bpf_probe_read_kernel(
             exchange.registers,
             at_most(exchange.register_count, kMaxRegisters) * sizeof(__u64),
             BPF_CORE_READ(thread, stack) + offset) == 0;
}

static __always_inline __u64 switches_of(struct task_struct* thread) {
  return BPF_CORE_READ(thread, nvcsw) + BPF_CORE_READ(thread, nivcsw);
}

// A thread's count of switches rises before it has left its CPU. So if two
// calls find it off every CPU with the same count, it has not run between them.
SEC("raw_tp")
int find_thread(void* context) {
  struct task_struct* thread = thread_of(exchange.descriptor);
  if (!thread) return kThreadMissed;
  exchange.switches = switches_of(thread);
  exchange.is_on_cpu = BPF_CORE_READ_BITFIELD_PROBED(thread, on_cpu) != 0 ||
                       switches_of(thread) != exchange.switches;
  exchange.tid = BPF_CORE_READ(thread, pid);
  exchange.cpu = bpf_core_field_exists(thread->cpu)
                     ? BPF_CORE_READ(thread, cpu)
                     : BPF_CORE_READ(thread, thread_info.cpu);
  return read_registers(thread) ? kThreadFound : kThreadMissed;
}

// A read costs as much as copying kilobytes. So where a list is seen to descend
// in small steps, what lies below the node is read along with it.
static __always_inline int read_node(__u8* into, __u64 size, __u64 address) {
  if (address < window.start || address + size > window.end) {
    if (window.last_node - address > kWindowBytes)
      return read_user(into, size, address);
    window.start = address - at_most(address % kStackPieceBytes, kWindowBytes);
    window.end = address + size;
    if (!read_user(window.bytes,
                   at_most(window.end - window.start, sizeof window.bytes),
                   window.start)) {
      window.end = 0;
      return 0;
    }
  }
  const __u8* from =
      window.bytes +
      at_most(address - window.start, sizeof window.bytes - kMaxNodeBytes);
  for (__u64 at = 0; at < kMaxNodeBytes && at < size; at += sizeof(__u64)) {
    *(volatile __u64*)(into + at) = *(const __u64*)(from + at);
  }
  return 1;
}

// These three are global so that the verifier checks each once, and not once
// for each turn of its loop. They return whether there is more to do.

// A piece at a time, since one absent page fails a whole read.
__noinline int copy_stack_piece(__u64 limit) {
  const __u64 address = exchange.stack_end;
  if (address >= limit) return 0;
  const __u64 size = at_most(
      at_most(kStackPieceBytes - address % kStackPieceBytes, limit - address),
      kStackPieceBytes);
  const __u64 position =
      at_most(address - exchange.stack_start, kStackPieces * kStackPieceBytes);
  if (!read_user(exchange.stack + position, size, address)) return 0;
  exchange.stack_end = address + size;
  return 1;
}

__noinline int copy_range(__u32 index) {
  if (index >= exchange.range_count) return 0;
  struct ExchangedRange* range =
      &exchange.ranges[at_most(index, kMaxRanges - 1)];
  range->done = read_user(range->bytes, at_most(range->size, kMaxRangeBytes),
                          range->address);
  return 1;
}

__noinline int copy_node(void) {
  if (exchange.current_list >= exchange.list_count) return 0;
  struct ExchangedList* list =
      &exchange.lists[at_most(exchange.current_list, kMaxLists - 1)];
  if (!list->done) {
    __u64 first = 0;
    list->done = read_user(&first, sizeof first, list->head) &&
                 (list->head_offset < 0 ||
                  read_user(&first, sizeof first, first + list->head_offset));
    list->first = list->rest = first;
  }

  __u8* record =
      exchange.records + at_most(exchange.record_bytes, kRecordBytes);
  __u8* node = record + kRecordHeaderBytes;
  const __u64 node_size = at_most(list->node_size, kMaxNodeBytes);
  if (!list->rest || list->count == kMaxNodesInList ||
      exchange.record_bytes > kRecordBytes ||
      !read_node(node, node_size, list->rest)) {
    ++exchange.current_list;
    return 1;
  }
  const __u64 last_word = kMaxNodeBytes - sizeof(__u64);
  const __u64 pointer =
      *(__u64*)(node + at_most(list->pointer_offset, last_word)) & ~7ULL;
  const __u64 pointee_size = at_most(list->pointee_size, kMaxPointeeBytes);
  // A read that fails leaves zeros.
  if (pointee_size > 0 &&
      (list->count == 0 || pointer != window.last_pointer)) {
    read_user(node + node_size, pointee_size, pointer + list->pointee_offset);
  }
  window.last_pointer = pointer;
  window.last_node = list->rest;
  __u64* header = (__u64*)record;
  header[0] = list->rest;
  header[1] = 0;
  if (pointer && pointer == list->marked) {
    const __u64 second =
        *(__u64*)(node + at_most(list->second_pointer_offset, last_word)) &
        ~7ULL;
    read_user(&header[1], sizeof(__u64), second + list->word_offset);
  }
  list->rest = *(__u64*)(node + at_most(list->next_offset, last_word));
  ++list->count;
  exchange.record_bytes += kRecordHeaderBytes + node_size + pointee_size;
  return 1;
}

static __always_inline void copy_stack(void) {
  const __u64 sp =
      exchange
          .registers[at_most(exchange.stack_pointer_index, kMaxRegisters - 1)];
  const int is_known =
      sp >= exchange.stack_mapping_start && sp < exchange.stack_mapping_end;
  const __u64 limit = is_known ? exchange.stack_mapping_end : ~0ULL;
  exchange.stack_start = exchange.stack_end = sp - exchange.red_zone;
  // The red zone may reach into a page that has never been used.
  if (!copy_stack_piece(limit)) {
    exchange.stack_start = exchange.stack_end = sp - sp % kStackPieceBytes;
  }
  for (int i = 1; i < kStackPieces && copy_stack_piece(limit); ++i) continue;
}

// Runs in an interrupt on the CPU where find_thread saw the thread. If another
// thread is there by now, it reads nothing.
SEC("raw_tp")
int copy_thread(void* context) {
  if ((__u32)bpf_get_current_pid_tgid() != exchange.tid) return kThreadMissed;
  const __u64 began = bpf_ktime_get_ns();
  if (!read_registers((struct task_struct*)bpf_get_current_task())) {
    return kThreadMissed;
  }
  exchange.current_list = exchange.record_bytes = 0;
  window.end = window.last_node = 0;
  copy_stack();
  for (__u32 i = 0; i < kMaxRanges && copy_range(i); ++i) continue;
  for (int i = 0; i < kMaxNodes && copy_node(); ++i) continue;
  exchange.elapsed_ns = bpf_ktime_get_ns() - began;
  return kThreadFound;
}
