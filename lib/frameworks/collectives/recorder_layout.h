// c10d::FlightRecorder as PyTorch 2.11 to 2.16 lay it out, with libstdc++.
#pragma once

#include <pthread.h>

#include <array>
#include <cstdint>

#include "lib/base/bytes.h"

namespace gpuprof::frameworks::c10d {

struct Vector {
  Address begin;
  Address end;
  Address capacity;

  bool is_sound() const {
    return begin <= end && end <= capacity && (begin == 0) == (capacity == 0);
  }
};

struct String {
  Address text;  // That of `buffer`, if it fits.
  std::uint64_t size;
  std::array<char, 16> buffer;
};

template <std::size_t kInline>
struct SmallVector {
  Address begin;  // That of `buffer`, if it fits.
  std::uint32_t size;
  std::uint32_t capacity;
  std::array<std::int64_t, kInline> buffer;
};

struct RecorderEntry {
  std::uint64_t id;
  std::uint64_t epoch;
  std::uint64_t group_id;
  String group_description;
  String group_name;
  std::uint64_t sequence;
  std::uint64_t peer_sequence;
  std::uint64_t operation_id;
  String name;
  Address traceback;
  std::array<Address, 3> owner_and_events;
  std::int64_t created_ns;  // Since 1970.
  std::int64_t timeout_ms;
  std::uint8_t is_between_peers;
  std::array<std::uint64_t, 5> discovered_times;
  SmallVector<4> input_dimensions;
  Vector input_dtypes;
  SmallVector<4> output_dimensions;
  Vector output_dtypes;
  SmallVector<8> sizes;  // The inputs', and then the outputs'.
  std::uint64_t thread_id;
  String thread_name;
  std::uint8_t is_retired;
};
static_assert(sizeof(RecorderEntry) == 512);

struct Recorder {
  std::uint8_t is_enabled;
  std::uint8_t has_native_stacks;
  pthread_mutex_t mutex;
  Vector entries;  // A ring, once it has `max_entries`.
  std::uint64_t max_entries;
  std::uint64_t next;
  std::uint64_t next_id;
  std::uint64_t epoch;  // Entries of an earlier one count as deleted.
  // A hash table that has an element for each epoch.
  std::array<Address, 3> epoch_table;
  std::uint64_t epoch_count;

  std::uint64_t size() const {
    return (entries.end - entries.begin) / sizeof(RecorderEntry);
  }
  // Nothing exports a recorder's address, so it is known by this.
  bool is_sound() const {
    return is_enabled == 1 && has_native_stacks <= 1 && entries.is_sound() &&
           (entries.end - entries.begin) % sizeof(RecorderEntry) == 0 &&
           max_entries > 0 && max_entries <= INT32_MAX &&
           size() <= max_entries && next <= max_entries &&
           epoch_table[0] != 0 && epoch_count > 0 && epoch_count - 1 == epoch &&
           // A writer counts before it appends.
           (size() == max_entries || next - size() <= 1);
  }
};

// torch::CapturedTraceback.
struct Traceback {
  struct Frame {
    Address code;
    std::int32_t byte_offset;
  };

  Address vtable;
  Vector frames;  // Innermost first.
};

}  // namespace gpuprof::frameworks::c10d
