#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/service/sessions/session.h"

namespace gpuprof::service {

// The captures and dumps that are running, so that they can be stopped by id.
// Safe from any thread.
class SessionTable {
 public:
  // A session, which is in the table for as long as it lives.
  class Entry {
   public:
    // Throws Error once the table is closed.
    Entry(SessionTable& table, std::string id, uid_t owner);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    // Creates the Session, with these arguments.
    void start(sampling::Options options, recording::Recorder::Output output,
               std::function<void(std::optional<Error>)> finished);

   private:
    friend SessionTable;
    void stop();

    SessionTable& table_;
    const std::string id_;
    const uid_t owner_;
    std::unique_ptr<Session> session_;  // Null while it attaches.
    bool stopped_ = false;
  };

  // False if `user` has none with that id.
  bool stop(uid_t user, const std::string& id);
  // Stops them all, and refuses new entries.
  void close();

 private:
  std::mutex mutex_;
  std::map<std::string, Entry*> entries_;
  bool closed_ = false;
};

}  // namespace gpuprof::service
