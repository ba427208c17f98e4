// Memory registration: the one place that honours a provider's mr_mode.
#pragma once

#include <rdma/fi_domain.h>

#include <optional>
#include <set>

#include "transport/address_map.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class Registrar {
 public:
  Registrar(fid_domain* domain, const fi_domain_attr& attributes);

  // `access` is libfabric's. Returns 0 or its error code. A `counter` counts the remote writes.
  int add(std::span<const std::byte> memory, std::uint64_t access, fid_ep* endpoint, Registration& result,
          fid_cntr* counter = nullptr);

  // Memory that stays mapped until forget(), and is therefore safe to register only once. Nothing else is
  // cached: a registration that outlived munmap would silently use the old pages.
  void keep(std::span<const std::byte> memory) { kept_.insert(memory, {}); }
  bool is_kept(std::span<const std::byte> memory) { return kept_.find(memory) != nullptr; }
  void forget(const std::byte* start) { kept_.erase(start); }

  // Whether add() would make the provider pin pages or program the card, which takes longer than a small
  // copy.
  bool is_costly(std::span<const std::byte> memory, std::uint64_t access);

  // With FI_MR_ENDPOINT, an endpoint does not close while memory is bound to it. This ends all such
  // registrations, whoever holds them.
  void close_bound();

  // The key to reach `remote` with, which must be closed afterwards.
  [[nodiscard]] std::optional<std::uint64_t> open_key(const RemoteMemory& remote) const;
  void close_key(std::uint64_t key) const;

 private:
  using Lasting = std::map<std::uint64_t, Registration>;  // by access, so that none is wider than its use
  struct OpenRegion {
    ~OpenRegion();

    fid_mr* region;
    std::shared_ptr<std::set<OpenRegion*>> bound;  // null unless it is one of them
  };

  [[nodiscard]] bool is_needed(std::uint64_t access) const {
    return (access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0 || needs(FI_MR_LOCAL);
  }
  [[nodiscard]] bool needs(int mode) const { return (mode_ & mode) != 0; }
  int register_now(std::span<const std::byte> memory, std::uint64_t access, fid_ep* endpoint,
                   Registration& result, fid_cntr* counter = nullptr);
  [[nodiscard]] int describe(fid_mr* region, const std::byte* start, RemoteMemory& remote) const;

  fid_domain* domain_;
  int mode_;
  std::size_t key_bytes_;
  std::shared_ptr<std::set<OpenRegion*>> bound_ = std::make_shared<std::set<OpenRegion*>>();
  AddressMap<Lasting> kept_;
};

}  // namespace sidelane::core
