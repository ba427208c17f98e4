// An open libfabric domain with its address vector and completion queue.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "base/waiting.hpp"
#include "transport/fabric/library.hpp"

namespace sidelane::core {

class Domain {
 public:
  explicit Domain(FabricPtr<fi_info> info);

  [[nodiscard]] const fi_info& info() const { return *info_; }
  [[nodiscard]] fid_domain* get() const { return domain_.get(); }
  [[nodiscard]] fid_cq* completions() const { return completions_.get(); }

  // With a counter, which counts reads and writes, only those that ask for a completion get one.
  [[nodiscard]] FabricPtr<fid_ep> open_endpoint(fid_cntr* counter = nullptr) const;
  // Null if the provider has none.
  [[nodiscard]] FabricPtr<fid_cntr> open_counter() const;
  // Takes the failure that fi_cq_read has announced.
  [[nodiscard]] fi_cq_err_entry take_failure() const;
  static std::string address_of(fid_ep* endpoint);
  // FI_ADDR_NOTAVAIL if the provider refuses it.
  [[nodiscard]] fi_addr_t resolve(const std::string& address) const;

  [[nodiscard]] Waitable::Watch prepare_to_sleep(bool expecting) const;

 private:
  [[nodiscard]] FabricPtr<fid_cq> open_queue(fi_wait_obj wait) const;
  void open_queues();

  FabricPtr<fi_info> info_;
  FabricPtr<fid_fabric> fabric_;
  FabricPtr<fid_domain> domain_;
  FabricPtr<fid_av> addresses_;
  FabricPtr<fid_cq> completions_;
  FabricPtr<fid_cq> for_waiting_;  // only where completions_ cannot serve
  int wait_descriptor_ = -1;
};

}  // namespace sidelane::core
