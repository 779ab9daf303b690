// Compiled against NVIDIA's header, and linked into nothing.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "agent/nvtx/abi.h"

namespace gpuprof::agent::nvtx {
namespace {

constexpr bool is(Entry entry, int module, unsigned index) {
  return entry.module == module && entry.index == index;
}

static_assert(kCallbackExports == NVTX_ETID_CALLBACKS);
static_assert(sizeof(CallbackExports) == sizeof(NvtxExportTableCallbacks));
static_assert(is(kPushWithAttributes, NVTX_CB_MODULE_CORE,
                 NVTX_CBID_CORE_RangePushEx));
static_assert(is(kPush, NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushA));
static_assert(is(kPushWide, NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushW));
static_assert(is(kPop, NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop));
static_assert(is(kPushInDomain, NVTX_CB_MODULE_CORE2,
                 NVTX_CBID_CORE2_DomainRangePushEx));
static_assert(is(kPopInDomain, NVTX_CB_MODULE_CORE2,
                 NVTX_CBID_CORE2_DomainRangePop));
static_assert(is(kRegisterString, NVTX_CB_MODULE_CORE2,
                 NVTX_CBID_CORE2_DomainRegisterStringA));
static_assert(kAsciiMessage == NVTX_MESSAGE_TYPE_ASCII &&
              kRegisteredMessage == NVTX_MESSAGE_TYPE_REGISTERED);
static_assert(offsetof(Attributes, message_type) ==
              offsetof(nvtxEventAttributes_t, messageType));
static_assert(offsetof(Attributes, message) ==
              offsetof(nvtxEventAttributes_t, message));

}  // namespace
}  // namespace gpuprof::agent::nvtx
