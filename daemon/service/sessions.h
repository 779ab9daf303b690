#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/sampler/session.h"

namespace gpuprof::service {

// The captures and dumps that are running, so that they can be stopped by id.
class Sessions {
 public:
  // A session, which is in the table for as long as it lives.
  class Member {
   public:
    // Throws Error once everything has been stopped.
    Member(Sessions& table, std::string id, uid_t owner);
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member();

    // As sampler::Session's constructor.
    void start(sampler::Options options, sampler::Recorder::Output output,
               std::function<void(std::optional<Error>)> finished);

   private:
    friend Sessions;
    void stop();

    Sessions& table_;
    const std::string id_;
    const uid_t owner_;
    std::unique_ptr<sampler::Session> session_;  // Null while it attaches.
    bool stopped_ = false;
  };

  // False if `user` has none with that id.
  bool stop(uid_t user, const std::string& id);
  void stop_all_for_good();

 private:
  std::mutex mutex_;
  std::map<std::string, Member*> members_;
  bool closed_ = false;
};

}  // namespace gpuprof::service
