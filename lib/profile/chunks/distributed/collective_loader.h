#pragma once

#include <functional>
#include <map>
#include <string>

#include "lib/capture/events.h"
#include "lib/profile/chunks/producer.h"

namespace gpuprof::profile {

// Loads groups, histories and agents' collectives into Profile::distributed.
class CollectiveLoader {
 public:
  // The thread with an id of the process's own pid namespace.
  using FindThread =
      std::function<std::uint32_t(std::size_t process, std::uint32_t tid)>;

  // For a COLLECTIVE's type. Returns what add_call() needs.
  std::uint32_t add_type(const v1::EventType& record, const Producer& producer);
  // `start` is from the start of the capture.
  void add_call(std::size_t process, std::uint32_t type, StackId stack,
                const capture::Event& event, Nanos start, Profile& profile);
  void add_work(std::size_t process, const capture::Event& event, Nanos called);

  void add_groups(const v1::Chunk& chunk, Producer& producer, Profile& profile);
  static void add_histories(const v1::Chunk& chunk, Producer& producer,
                            Profile& profile);

  void finish(Profile& profile, const FindThread& find_thread) &&;

 private:
  struct Type {
    Operation operation;
    std::string group;
    std::string group_description;
    std::string dtype;
    std::uint32_t peer;
    bool has_kernels;

    auto operator<=>(const Type&) const = default;
  };
  struct CellKey {
    std::uint32_t process;
    std::uint32_t tid;
    StackId stack;
    std::uint32_t type;

    auto operator<=>(const CellKey&) const = default;
  };
  struct Work {
    Nanos called;
    Nanos start;
    Nanos end;
  };

  std::map<Type, std::uint32_t> types_;
  std::map<CellKey, std::uint32_t> cells_;
  // Each rank repeats its groups, so they are decoded only once.
  std::map<std::string, std::uint32_t> groups_;
  // By process and calling thread.
  std::map<std::pair<std::size_t, std::uint32_t>, std::vector<Work>> work_;
};

}  // namespace gpuprof::profile
