// The memory that BpfCopier shares with its program in the kernel. This is C,
// for both compilers.
#pragma once

#include <linux/types.h>

enum {
  kMaxRegisters = 34,
  kMaxRanges = 16,
  kMaxRangeBytes = 512,
  kMaxLists = 8,
  kMaxNodesInList = 2048,
  kMaxNodes = 4096,
  kMaxNodeBytes = 512,
  kMaxPointeeBytes = 256,
  kRecordHeaderBytes = 16,
  kRecordBytes = 512 << 10,
  // Pages are a multiple of this on every CPU.
  kStackPieceBytes = 4096,
  kStackPieces = 64,
};

// What a program returns.
enum { kThreadMissed, kThreadFound };

// NOLINTBEGIN(modernize-avoid-c-arrays)

struct ExchangedRange {
  __u64 address;
  __u32 size;
  __u32 done;
  __u8 bytes[kMaxRangeBytes];
};

// os::ListRequest says what these mean.
struct ExchangedList {
  __u64 head;
  __s32 head_offset;
  __u32 next_offset;
  __u32 node_size;
  __u32 pointer_offset;
  __u32 pointee_offset;
  __u32 pointee_size;
  __u64 marked;
  __u32 second_pointer_offset;
  __u32 word_offset;

  __u64 first;
  __u64 rest;
  __u32 done;
  __u32 count;
};

struct Exchange {
  // Set once.
  __u32 register_count;
  __u32 stack_pointer_index;
  __u32 red_zone;

  // For find_thread: a file of the thread's in /proc. The rest is its answer.
  __u32 descriptor;
  __u32 tid;  // In the first pid namespace.
  __u32 cpu;
  __u32 is_on_cpu;
  __u64 switches;
  __u64 registers[kMaxRegisters];  // As of its last entry into the kernel.

  // For copy_thread. The bounds count if the stack pointer is within them.
  __u64 stack_mapping_start;
  __u64 stack_mapping_end;
  __u32 range_count;
  __u32 list_count;

  __u64 stack_start;  // The address of the first byte that was copied,
  __u64 stack_end;    // and that after the last.
  __u64 elapsed_ns;
  __u32 current_list;
  __u32 record_bytes;

  struct ExchangedList lists[kMaxLists];
  struct ExchangedRange ranges[kMaxRanges];
  __u8 records[kRecordBytes + kRecordHeaderBytes + kMaxNodeBytes +
               kMaxPointeeBytes];
  // A piece more, since the copy seldom starts on a piece's boundary.
  __u8 stack[(kStackPieces + 1) * kStackPieceBytes];
};

// NOLINTEND(modernize-avoid-c-arrays)
