// The subscriber and its callbacks.
#include <bit>
#include <cstring>
#include <mutex>

#include "tests/fakecuda/cupti/library.h"

namespace fakecuda {
namespace {

struct Name {
  const char* callback;
  const char* function;
};

// These define kDriverNames and kRuntimeNames, by id.
#include "callback_names.inc"

const Name* find_name(CUpti_CallbackDomain domain, uint32_t id) {
  if (id == 0) return nullptr;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < kDriverNames.size()) {
    return &kDriverNames[id];
  }
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id < kRuntimeNames.size()) {
    return &kRuntimeNames[id];
  }
  return nullptr;
}

uint32_t id_limit(CUpti_CallbackDomain domain) {
  switch (domain) {
    case CUPTI_CB_DOMAIN_DRIVER_API:
      return CUPTI_DRIVER_TRACE_CBID_SIZE;
    case CUPTI_CB_DOMAIN_RUNTIME_API:
      return CUPTI_RUNTIME_TRACE_CBID_SIZE;
    case CUPTI_CB_DOMAIN_RESOURCE:
      return CUPTI_CBID_RESOURCE_SIZE;
    case CUPTI_CB_DOMAIN_SYNCHRONIZE:
      return CUPTI_CBID_SYNCHRONIZE_SIZE;
    case CUPTI_CB_DOMAIN_NVTX:
      return CUPTI_CBID_NVTX_SIZE;
#if CUPTI_API_VERSION > 18
    case CUPTI_CB_DOMAIN_STATE:
      return CUPTI_CBID_STATE_SIZE;
#endif
    default:
      return 0;
  }
}

// Never freed, since another thread may be about to call it when it
// unsubscribes.
struct Subscriber {
  CUpti_CallbackFunc callback;
  void* user_data;
};

std::mutex changes;
std::atomic<Subscriber*> current = nullptr;
std::array<std::array<std::atomic<bool>, kMaxCallbackIds>, CUPTI_CB_DOMAIN_SIZE>
    enabled;

bool is_current(CUpti_SubscriberHandle handle) {
  return handle != nullptr &&
         handle == reinterpret_cast<CUpti_SubscriberHandle>(current.load());
}

void set_enabled(size_t domain, uint32_t id, bool on) {
  if (enabled[domain][id].exchange(on) != on) {
    counters().enabled_callbacks += on ? 1 : -1;
  }
}

void unsubscribe() {
  current = nullptr;
  for (size_t domain = 0; domain < enabled.size(); ++domain) {
    for (uint32_t id = 0; id < kMaxCallbackIds; ++id) {
      if (enabled[domain][id]) set_enabled(domain, id, false);
    }
  }
  counters().subscribed = 0;
}

Subscriber* listener_for(const ApiCall& call) {
  return enabled[static_cast<size_t>(call.domain)][call.id] ? current.load()
                                                            : nullptr;
}

void deliver(const Subscriber& subscriber, ApiCall& call,
             CUpti_ApiCallbackSite site) {
  const auto domain = static_cast<CUpti_CallbackDomain>(call.domain);
  CUpti_CallbackData data{};
  data.callbackSite = site;
  data.functionName = function_name(domain, call.id);
  data.functionReturnValue = site == CUPTI_API_EXIT ? &call.result : nullptr;
  data.symbolName = call.symbol;
  data.context = static_cast<CUcontext>(context_of(current_device()));
  data.contextUid = current_device() + 1;
  data.correlationData = &call.client_data;
  data.correlationId = call.correlation;
  const InCallback scope(site == CUPTI_API_EXIT ? Callback::kExit
                                                : Callback::kEnter);
  subscriber.callback(subscriber.user_data, domain, call.id, &data);
  // For a client that kept the pointer. The compiler would drop a plain memset.
  ::explicit_bzero(&data, sizeof data);
}

}  // namespace

const char* callback_name(CUpti_CallbackDomain domain, uint32_t id) {
  const Name* name = find_name(domain, id);
  return name != nullptr ? name->callback : nullptr;
}

const char* function_name(CUpti_CallbackDomain domain, uint32_t id) {
  const Name* name = find_name(domain, id);
  return name != nullptr ? name->function : nullptr;
}

void callbacks::enter(ApiCall& call) {
  Subscriber* subscriber = listener_for(call);
  call.subscription = std::bit_cast<uint64_t>(subscriber);
  if (subscriber != nullptr) deliver(*subscriber, call, CUPTI_API_ENTER);
}

void callbacks::exit(ApiCall& call) {
  Subscriber* subscriber = listener_for(call);
  if (subscriber != nullptr &&
      call.subscription == std::bit_cast<uint64_t>(subscriber)) {
    deliver(*subscriber, call, CUPTI_API_EXIT);
  }
}

void callbacks::announce_node(NodeEvent event, const GraphNode& node,
                              const GraphNode* original) {
  const CUpti_CallbackId id =
      event == NodeEvent::kCreated ? CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED
      : event == NodeEvent::kCloned
          ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED
          : CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING;
  const Subscriber* subscriber = current;
  if (subscriber == nullptr || !enabled[CUPTI_CB_DOMAIN_RESOURCE][id]) return;
  CUpti_GraphData graph{};
  const auto handle = [](const GraphNode* of) {
    return reinterpret_cast<CUgraphNode>(const_cast<GraphNode*>(of));
  };
  graph.node = handle(&node);
  graph.originalNode = handle(original);
  graph.nodeType = static_cast<CUgraphNodeType>(node.type);
  CUpti_ResourceData data{};
  data.resourceDescriptor = &graph;
  const InCallback scope(Callback::kResource);
  subscriber->callback(subscriber->user_data, CUPTI_CB_DOMAIN_RESOURCE, id,
                       &data);
  ::explicit_bzero(&graph, sizeof graph);
}

void callbacks::announce_fatal_error() {
#if CUPTI_API_VERSION > 18
  const Subscriber* subscriber = current;
  if (subscriber == nullptr ||
      !enabled[CUPTI_CB_DOMAIN_STATE][CUPTI_CBID_STATE_FATAL_ERROR]) {
    return;
  }
  CUpti_StateData data{};
  data.notification.result = CUPTI_ERROR_UNKNOWN;
  data.notification.message = "a simulated fatal error";
  const InCallback scope(Callback::kState);
  subscriber->callback(subscriber->user_data, CUPTI_CB_DOMAIN_STATE,
                       CUPTI_CBID_STATE_FATAL_ERROR, &data);
#endif
}

void callbacks::reset() {
  const std::lock_guard lock(changes);
  unsubscribe();
}

}  // namespace fakecuda

using namespace fakecuda;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber,
                           CUpti_CallbackFunc callback, void* userdata) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  const std::lock_guard lock(changes);
  if (refuse_subscriber() || current != nullptr) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  current = new Subscriber{callback, userdata};
  counters().subscribed = 1;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(current.load());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  const std::lock_guard lock(changes);
  if (!is_current(subscriber)) return CUPTI_ERROR_INVALID_PARAMETER;
  unsubscribe();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable,
                                CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain,
                                CUpti_CallbackId cbid) {
  if (const CUptiResult error = attach_for(__func__, cbid)) return error;
  const std::lock_guard lock(changes);
  if (!is_current(subscriber) || cbid == 0 || cbid >= id_limit(domain)) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  set_enabled(domain, cbid, enable != 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable,
                              CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
  if (const CUptiResult error = attach_for(__func__, domain)) return error;
  if (enable == 0 && version() <= kVersion12_6 &&
      counters().enabled_kinds > 0) {
    rule_broken(
        "disabling a callback domain while activities are on, before 12.6 "
        "Update 1");
  }
  const std::lock_guard lock(changes);
  if (!is_current(subscriber) || id_limit(domain) == 0) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  for (uint32_t id = 1; id < id_limit(domain); ++id) {
    set_enabled(domain, id, enable != 0);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid,
                                 const char** name) {
  note_call(__func__, cbid);
  *name = callback_name(domain, cbid);
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
