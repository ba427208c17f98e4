// An open libfabric domain with its address vector and completion queue.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "base/waiting.hpp"
#include "transport/fabric/library.hpp"

namespace sidelane::core {

class Domain;

inline constexpr int context_bits = 4;  // of an address
inline constexpr int most_contexts = 1 << context_bits;

// One of several threads that use a device. Where it has scalable endpoints, they share the first one's
// domain and each takes a context. Elsewhere each has a domain of its own.
struct Share {
  int index = 0;
  int count = 1;
  const Domain* first = nullptr;
};

struct Endpoint {
  [[nodiscard]] fid_ep* receiver() const { return (receive ? receive : transmit).get(); }

  FabricPtr<fid_ep> transmit;
  FabricPtr<fid_ep> receive;  // only of a scalable endpoint
};

class Domain {
 public:
  explicit Domain(FabricPtr<fi_info> info, Share share = {});
  // Whether that many threads can share one scalable endpoint.
  static bool scales(const fi_info& info, int threads);

  [[nodiscard]] const fi_info& info() const { return *shared_->info; }
  [[nodiscard]] fid_domain* get() const { return shared_->domain.get(); }
  [[nodiscard]] fid_cq* completions() const { return completions_.get(); }
  [[nodiscard]] bool is_scalable() const { return shared_->scalable != nullptr; }

  [[nodiscard]] FabricPtr<fid_ep> open_endpoint() const;
  // This thread's part of the scalable endpoint.
  [[nodiscard]] Endpoint open_contexts() const;

  [[nodiscard]] std::string address_of(fid_ep* endpoint) const;
  // FI_ADDR_NOTAVAIL if the provider refuses it.
  [[nodiscard]] fi_addr_t resolve(const std::string& address) const;

  // Takes the failure that fi_cq_read has announced.
  [[nodiscard]] fi_cq_err_entry take_failure() const;
  // Some providers give out a descriptor that their events do not signal.
  void ignore_wait_descriptor() { wait_descriptor_ = -1; }
  [[nodiscard]] bool has_wait_descriptor() const { return wait_descriptor_ >= 0; }
  [[nodiscard]] Waitable::Watch prepare_to_sleep(bool expecting) const;

 private:
  struct Shared {
    Shared(FabricPtr<fi_info> chosen, int contexts);

    FabricPtr<fi_info> info;
    FabricPtr<fid_fabric> fabric;
    FabricPtr<fid_domain> domain;
    FabricPtr<fid_av> addresses;
    FabricPtr<fid_ep> scalable;
  };

  [[nodiscard]] FabricPtr<fid_cq> open_queue(fi_wait_obj wait) const;
  void open_queues();

  std::shared_ptr<const Shared> shared_;
  int context_;
  FabricPtr<fid_cq> completions_;
  FabricPtr<fid_cq> for_waiting_;  // only where completions_ cannot serve
  int wait_descriptor_ = -1;
};

}  // namespace sidelane::core
