// A network card with a deferred work queue, and what this rank may take of it.
#pragma once

#include <rdma/fi_trigger.h>

#include <map>

#include "datatype/types.hpp"
#include "transport/fabric/domain.hpp"
#include "transport/fabric/registrar.hpp"

namespace sidelane::core {

// A domain with one endpoint, for one request at a time. No provider can cancel a piece of work, so the way
// to be rid of a failed request's is to close its port.
class Port {
 public:
  explicit Port(const fi_info& info);
  Port(const Port&) = delete;
  ~Port();

  [[nodiscard]] fid_domain* domain() const { return domain_.get(); }
  [[nodiscard]] fid_ep* endpoint() const { return endpoint_.get(); }
  [[nodiscard]] std::string address() const { return domain_.address_of(endpoint()); }
  fi_addr_t resolve(const std::string& address);

  fid_cntr* counter(std::size_t number);
  // `counter` counts the remote writes. Without one, the memory is only a source.
  const Registration& register_memory(std::span<const std::byte> memory, fid_cntr* counter);
  // For the next request.
  void clear() {
    registrations_.clear();
    counters_.clear();
  }

  void queue(fi_deferred_work& work);
  // Throws if any work has been refused, or has failed.
  void check_errors();
  void note_all_done() { has_work_ = false; }
  [[nodiscard]] bool has_work() const { return has_work_; }

 private:
  // Closed from the bottom up.
  Domain domain_;
  std::vector<FabricPtr<fid_cntr>> counters_;
  FabricPtr<fid_ep> endpoint_;
  Registrar registrar_;
  std::map<std::pair<const std::byte*, fid_cntr*>, Registration> registrations_;
  std::map<std::string, fi_addr_t> addresses_;
  bool has_work_ = false;
  int error_ = 0;  // the first, which stays
};

struct Atomic {
  fi_datatype type{};
  fi_op op{};
  std::uint64_t most_bytes = 0;  // zero if the card lacks it
};

class Card {
 public:
  // The device that `transport` describes, which `ranks` share. Throws if it has no deferred work.
  Card(const fi_info& transport, int ranks);

  // Only those whose result is the same as the executor's kernels give.
  [[nodiscard]] Atomic atomic(Type type, Op op) const;
  [[nodiscard]] std::size_t free_slots() const { return free_slots_; }
  [[nodiscard]] std::uint64_t largest_write() const { return info_->ep_attr->max_msg_size; }

  // A port with its counters and slots, until this is destroyed. Work that is still queued ends then.
  class Lease {
   public:
    // Throws if they are not to be had.
    Lease(Card& card, std::size_t counters, std::size_t slots);
    Lease(const Lease&) = delete;
    ~Lease();

    Port* operator->() const { return port_.get(); }

   private:
    Card& card_;
    std::size_t counters_;
    std::size_t slots_;
    std::unique_ptr<Port> port_;
  };

 private:
  FabricPtr<fi_info> info_;
  std::size_t free_slots_ = 0;
  std::size_t free_counters_ = 0;
  std::size_t leases_ = 0;
  std::vector<std::unique_ptr<Port>> idle_;
  std::map<std::pair<Type, Op>, Atomic> atomics_;
};

}  // namespace sidelane::core
