// A libfabric.so.1 for tests. It lists one imitated provider before the real library's own, and carries its
// traffic over tcp;ofi_rxm. These variables set it up:
//
//   STAND_IN_PROVIDER   one of `imitations`
//   STAND_IN_INTERFACE  the interface under it; by default lo
//   STAND_IN_FAULTS     any of these, with commas between them:
//     does_not_open      the process's next endpoint is refused, once Counts is reset
//     never_sends        every send is refused for now
//     separate_cards     so is every send to a card with another number
//     drops_cq_data      a write's completion data is left out
//     shortens_writes    a write's last byte is left out
//     hides_errors       a dead peer shows as nothing
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <atomic>
#include <string_view>

namespace stand_in {

enum class WaitDescriptor { works, refused_at_open, refused_at_control, never_signalled };

struct Imitation {
  const char* provider;
  const char* fabric;
  std::array<const char*, 4> cards;
  std::uint32_t address_format;
  int mr_mode;
  bool has_writedata;
  WaitDescriptor wait;
};

// Paths are libfabric's. None of the five promises an order of completions (comp_order is FI_ORDER_NONE), so
// all of them reorder here.
inline constexpr std::array imitations{
    // 2.6 prov/cxi/src/cxip_info.c: one fabric name, a domain for each card (21, 433), mr_mode (38).
    // cxip_mr.c:1659: no key before fi_mr_enable. cxip_ep.c:838: no closing an endpoint with memory bound.
    // 1.22 cxip_rma.c:856: no fi_writedata; 2.6 fi_cxi(7): only with FI_CXI_ENABLE_WRITEDATA.
    Imitation{"cxi",
              "cxi",
              {"cxi0", "cxi1", "cxi2", "cxi3"},
              FI_ADDR_CXI,
              FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT,
              false,
              WaitDescriptor::works},
    // 2.6 prov/efa/src/efa_prov_info.c: mr_mode (49), addresses (502). 1.22 rdm/efa_rdm_cq.c:666: no wait
    // object.
    Imitation{"efa",
              "efa",
              {"rdmap0s6-rdm", "rdmap1s6-rdm"},
              FI_ADDR_EFA,
              FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
              true,
              WaitDescriptor::refused_at_open},
    // 2.0 prov/opx/src: addresses (fi_opx_init.c:181), no fi_writedata (fi_opx_rma.c:1331), no fi_control on
    // a
    // queue (fi_opx_cq.c:185).
    Imitation{"opx", "OPX", {"hfi1_0"}, FI_ADDR_OPX, 0, false, WaitDescriptor::refused_at_control},
    // 2.6 prov/psm3/src/psmx3_wait.c:48: the descriptor is signalled only inside fi_wait. Its domain here is
    // named as on plain Ethernet.
    Imitation{"psm3", "psm3", {"eth0"}, FI_ADDR_PSMX3, 0, true, WaitDescriptor::never_signalled},
    // 1.17 prov/verbs/src/verbs_info.c:84: mr_mode. prov/rxm/src/rxm_init.c:486 passes FI_MR_LOCAL on if the
    // hints allow it. Its second domain is the same device.
    Imitation{"verbs;ofi_rxm",
              "IB-0xfe80000000000000",
              {"mlx5_0", "mlx5_0-xrc", "mlx5_1"},
              FI_SOCKADDR_IN,
              FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
              true,
              WaitDescriptor::works},
};

// Of the whole process, and of the imitated provider alone. stand_in_counts() returns them.
struct Counts {
  std::atomic<int> endpoints;
  std::atomic<int> registrations;
  std::atomic<int> open_registrations;
  std::atomic<int> addresses;  // inserted
  std::atomic<int> injected;
  std::atomic<int> writes;
  std::atomic<int> reordered;
  std::atomic<int> violations;  // of the provider's rules; each is printed
};

}  // namespace stand_in
