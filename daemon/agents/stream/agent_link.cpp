#include "daemon/agents/stream/agent_link.h"

#include <fmt/core.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <condition_variable>
#include <mutex>

#include "daemon/agents/stream/released_agent.h"
#include "lib/base/text.h"
#include "proto/agent.grpc.pb.h"

namespace gpuprof::agents {
namespace {

constexpr int kMaxBatchBytes = 12 << 20;

// The target chooses what the descriptor is, and we may be root. So it must be
// a socket without a name, and nothing is said until the target itself answers.
os::Fd connect_to(const os::Process& process, int descriptor) {
  const auto failure = [&](const std::string& cause) {
    return Error(ErrorCode::kUnavailable,
                 fmt::format("cannot reach the agent in process {}: {}",
                             process.pid(), cause),
                 "capture again; if the job closes descriptors that are not "
                 "its own, its agent is lost");
  };
  const os::Fd inode = os::open_at(process.directory(),
                                   fmt::format("fd/{}", descriptor), O_PATH);
  struct stat status {};
  if (::fstat(inode.get(), &status) != 0 || !S_ISSOCK(status.st_mode) ||
      status.st_nlink != 0) {
    throw failure("its socket is gone");
  }
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  os::path_of(inode.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  os::Fd socket(
      ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address),
                sizeof address) != 0) {
    throw failure(errno_text(errno));
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.pid != process.pid()) {
    throw failure(peer.pid == ::getpid()
                      ? "this system does not tell who listens on a socket, as "
                        "gVisor did not before November 2025"
                      : "another process listens on its socket");
  }
  return socket;
}

v1::WatchRequest request_for(const AgentAddress& agent,
                             const WindowRequest& window) {
  const auto& token = agent.endpoint.token;
  const cpython::Runtime& python = agent.python;
  v1::WatchRequest request;
  request.set_token(token.data(), token.size());
  request.set_native_stacks(window.native_stacks);
  request.set_memory(window.memory);
  request.set_operators(true);
  request.set_collectives(true);
  request.set_shapes(window.shapes);
  request.set_snapshot(window.snapshot);
  request.set_reads_snapshot_pieces(true);
  request.set_python_runtime(python.address);
  request.set_python_minor(python.version.minor);
  request.set_python_patch(python.version.patch);
  request.set_python_free_threaded(python.version.free_threaded);
  return request;
}

}  // namespace

struct AgentLink::Call {
  v1::WatchRequest request;
  std::unique_ptr<v1::Agent::Stub> stub;
  // Guards the reset of `stub` and `context`, which closes the connection.
  std::mutex mutex;
  std::optional<grpc::ClientContext> context{std::in_place};
  grpc::Status status;

  // Writing blocks for as long as the target is stopped, so it has a thread
  // too.
  std::condition_variable changed;
  Nanos deadline = 0;
  bool end_wanted = false;

  void write(
      grpc::ClientReaderWriter<v1::WatchRequest, v1::AgentBatch>& stream);
};

void AgentLink::Call::write(
    grpc::ClientReaderWriter<v1::WatchRequest, v1::AgentBatch>& stream) {
  std::unique_lock lock(mutex);
  do {
    const Nanos sent = deadline;
    lock.unlock();
    request.set_limit_ns(sent == 0 ? 0 : std::max<Nanos>(1, sent - now()));
    if (!stream.Write(request)) return;
    lock.lock();
    changed.wait(lock, [&] { return end_wanted || deadline != sent; });
  } while (!end_wanted);
  lock.unlock();
  stream.WritesDone();
}

AgentLink::AgentLink(const AgentAddress& agent, const WindowRequest& request,
                     Reader& reader)
    : pid_(agent.process.pid()), call_(std::make_unique<Call>()) {
  os::Fd socket = connect_to(agent.process, agent.endpoint.socket);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxBatchBytes);
  // Or gRPC would widen the window, and buffer what the agent should drop.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  call_->request = request_for(agent, request);
  call_->deadline = request.deadline;
  call_->stub = v1::Agent::NewStub(grpc::CreateCustomInsecureChannelFromFd(
      "agent", socket.release(), arguments));
  thread_ = std::jthread([this, &reader] { receive(reader); });
}

AgentLink::~AgentLink() {
  const std::lock_guard lock(call_->mutex);
  if (call_->context) call_->context->TryCancel();
}

void AgentLink::receive(Reader& reader) {
  ::pthread_setname_np(::pthread_self(), "agent-link");
  bool had_events = false;
  ReleasedAgentAdapter adapter(pid_, call_->request.snapshot());
  std::optional<notices::Notice> bad_snapshot;
  try {
    const auto stream = call_->stub->Watch(&*call_->context);
    std::jthread writer([&] { call_->write(*stream); });
    try {
      for (v1::AgentBatch batch; stream->Read(&batch);) {
        had_events = had_events || batch.events().type_size() > 0;
        listening_since_ = 0;
        adapter.adapt(batch);
        reader.take(std::exchange(batch, {}));
        listening_since_ = now();
      }
      listening_since_ = 0;
      auto [snapshot, why_not] = adapter.finish();
      if (snapshot) reader.take(std::move(*snapshot));
      bad_snapshot = std::move(why_not);
      listening_since_ = now();
    } catch (const std::exception&) {
      call_->context->TryCancel();  // Or the writer might never end.
    }
    ask_to_end();
    writer.join();
    call_->status = stream->Finish();
  } catch (const std::exception& exception) {
    call_->status = {grpc::StatusCode::INTERNAL, exception.what()};
  }
  {
    const std::lock_guard lock(call_->mutex);
    call_->context.reset();
    call_->stub.reset();
  }
  const auto broken = failure(had_events);
  reader.take_end(broken ? broken : bad_snapshot);
}

Nanos AgentLink::silence() const {
  const Nanos since = listening_since_;
  return since == 0 ? 0 : now() - since;
}

void AgentLink::move_deadline(Nanos deadline) {
  const std::lock_guard lock(call_->mutex);
  call_->deadline = deadline;
  call_->changed.notify_one();
}

void AgentLink::ask_to_end() {
  const std::lock_guard lock(call_->mutex);
  call_->end_wanted = true;
  call_->changed.notify_one();
}

std::optional<notices::Notice> AgentLink::failure(bool had_events) const {
  if (call_->status.ok()) return std::nullopt;
  if (call_->status.error_code() == grpc::StatusCode::UNAVAILABLE) {
    // Idle DataLoader workers end by os._exit all the time, and lose nothing.
    if (!had_events) return std::nullopt;
    return notices::AgentVanished{pid_};
  }
  return notices::AgentStreamFailed{
      pid_, static_cast<int>(call_->status.error_code())};
}

}  // namespace gpuprof::agents
