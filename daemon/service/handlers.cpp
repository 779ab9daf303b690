#include "daemon/service/handlers.h"

#include <random>

#include "daemon/service/audit.h"
#include "lib/base/text.h"
#include "lib/capture/format.h"
#include "lib/control/status.h"
#include "proto/control.grpc.pb.h"

namespace gpuprof::service {
namespace {

std::uint64_t instance() {
  static const std::uint64_t number = [] {
    std::random_device random;
    return std::uniform_int_distribution<std::uint64_t>()(random);
  }();
  return number;
}

class Handlers final : public v1::Control::Service {
 public:
  Handlers(service::Service& service, Identify identify)
      : service_(service), identify_(std::move(identify)) {}

  grpc::Status Capture(grpc::ServerContext* context,
                       const v1::CaptureRequest* request,
                       grpc::ServerWriter<v1::CaptureEvent>* writer) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      service_.capture(caller, *request, stream(*context, *writer));
    });
  }

  grpc::Status Dump(grpc::ServerContext* context,
                    const v1::DumpRequest* request,
                    grpc::ServerWriter<v1::CaptureEvent>* writer) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      service_.dump(caller, *request, stream(*context, *writer));
    });
  }

  grpc::Status Recall(grpc::ServerContext* context,
                      const v1::RecallRequest* request,
                      grpc::ServerWriter<v1::CaptureEvent>* writer) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      service_.recall(caller, *request, stream(*context, *writer));
    });
  }

  grpc::Status ListIncidents(grpc::ServerContext* context,
                             const v1::ListIncidentsRequest* /*request*/,
                             v1::ListIncidentsResponse* response) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      *response = service_.list_incidents(caller);
    });
  }

  grpc::Status StopCapture(grpc::ServerContext* context,
                           const v1::StopCaptureRequest* request,
                           v1::StopCaptureResponse* /*response*/) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      service_.stop_capture(caller, request->capture_id());
    });
  }

  grpc::Status ListCaptures(grpc::ServerContext* context,
                            const v1::ListCapturesRequest* /*request*/,
                            v1::ListCapturesResponse* response) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      *response = service_.list_captures(caller);
    });
  }

  grpc::Status FetchCapture(
      grpc::ServerContext* context, const v1::FetchCaptureRequest* request,
      grpc::ServerWriter<v1::CaptureEvent>* writer) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      service_.fetch_capture(caller, *request, stream(*context, *writer));
    });
  }

  grpc::Status DeleteCapture(grpc::ServerContext* context,
                             const v1::DeleteCaptureRequest* request,
                             v1::DeleteCaptureResponse* /*response*/) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      service_.delete_capture(caller, request->capture_id());
    });
  }

  grpc::Status ListProcesses(grpc::ServerContext* context,
                             const v1::ListProcessesRequest* /*request*/,
                             v1::ListProcessesResponse* response) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      *response = service_.list_processes(caller);
    });
  }

  grpc::Status Diagnose(grpc::ServerContext* context,
                        const v1::DiagnoseRequest* request,
                        v1::DiagnoseResponse* response) override {
    return guarded(__func__, *context, [&](const Caller& caller) {
      *response = service_.diagnose(caller, request->pid());
    });
  }

  grpc::Status ReadClock(grpc::ServerContext* context,
                         const v1::ReadClockRequest* /*request*/,
                         v1::ReadClockResponse* response) override {
    return guarded(__func__, *context, [&](const Caller& /*caller*/) {
      response->mutable_clock()->set_monotonic_ns(now());
      response->mutable_clock()->set_realtime_ns(now(CLOCK_REALTIME));
      response->set_instance(instance());
      response->set_version(GPUPROF_VERSION);
      response->set_format_version(capture::kFormatVersion);
    });
  }

 private:
  static EventStream stream(grpc::ServerContext& context,
                            grpc::ServerWriter<v1::CaptureEvent>& writer) {
    return {.send =
                [&writer](const v1::CaptureEvent& event) {
                  return writer.Write(event);
                },
            .is_cancelled = [&context] { return context.IsCancelled(); }};
  }

  grpc::Status guarded(std::string_view name, grpc::ServerContext& context,
                       const std::function<void(const Caller&)>& call) const {
    // Metadata is limited to 8 KiB in all.
    constexpr std::size_t kLongestMessage = 2000;
    std::string who = "an unknown caller";
    try {
      const Caller caller = identify_(context);
      who = describe(caller);
      call(caller);
      return grpc::Status::OK;
    } catch (const Error& error) {
      log_failure(name, who, error.cause());
      context.AddTrailingMetadata(control::kFixKey,
                                  error.fix().substr(0, kLongestMessage));
      return {control::to_status_code(error.code()),
              valid_utf8(error.cause().substr(0, kLongestMessage))};
    } catch (const std::exception& exception) {
      log_failure(name, who,
                  std::string("internal error: ") + exception.what());
      return {grpc::StatusCode::INTERNAL, exception.what()};
    }
  }

  service::Service& service_;
  const Identify identify_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_handlers(Service& service,
                                             Identify identify) {
  return std::make_unique<Handlers>(service, std::move(identify));
}

}  // namespace gpuprof::service
