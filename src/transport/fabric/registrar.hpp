// Memory registration: the one place that honours a provider's mr_mode.
#pragma once

#include <rdma/fi_domain.h>

#include <optional>

#include "transport/address_map.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class Registrar {
 public:
  Registrar(fid_domain* domain, const fi_domain_attr& attributes);

  // `access` is libfabric's. Returns 0 or its error code.
  int add(std::span<const std::byte> memory, std::uint64_t access, fid_ep* endpoint, Registration& result);

  // Memory that stays mapped until forget(), and is therefore safe to register only once. Nothing else is
  // cached: a registration that outlived munmap would silently use the old pages.
  void keep(std::span<const std::byte> memory) { kept_.insert(memory, {}); }
  void forget(const std::byte* start) { kept_.erase(start); }

  // Whether add() is cheap for local access to this memory.
  bool is_ready(std::span<const std::byte> memory) {
    return !needs(FI_MR_LOCAL) || kept_.find(memory) != nullptr;
  }

  // The key to reach `remote` with, which must be closed afterwards.
  [[nodiscard]] std::optional<std::uint64_t> open_key(const RemoteMemory& remote) const;
  void close_key(std::uint64_t key) const;

 private:
  using Lasting = std::map<std::uint64_t, Registration>;  // by access, so that none is wider than its use

  [[nodiscard]] bool needs(int mode) const { return (mode_ & mode) != 0; }
  int register_now(std::span<const std::byte> memory, std::uint64_t access, fid_ep* endpoint,
                   Registration& result);
  [[nodiscard]] int describe(fid_mr* region, const std::byte* start, RemoteMemory& remote) const;

  fid_domain* domain_;
  int mode_;
  std::size_t key_bytes_;
  AddressMap<Lasting> kept_;
};

}  // namespace sidelane::core
