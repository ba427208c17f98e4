// The way from a DPU's engine into one rank's memory. Each has a domain of its own, so a key opens nothing of
// another rank's.
#pragma once

#include "base/function_ref.hpp"
#include "transport/fabric/choice.hpp"
#include "transport/fabric/discovery.hpp"
#include "transport/fabric/domain.hpp"
#include "transport/fabric/registrar.hpp"

namespace sidelane::core {

// What one end has to offer. From the two, both come to the same provider.
struct LinkOffer {
  std::string candidates;
  std::uint64_t stack;

  static LinkOffer of(const Discovery& found);
};

class LinkEnd : public Waitable {
 public:
  [[nodiscard]] const Candidate& chosen() const { return chosen_; }
  Registrar& registrar() { return registrar_; }
  Watch prepare_to_sleep(bool expecting) override { return domain_.prepare_to_sleep(expecting); }

 protected:
  LinkEnd(Discovery& found, std::size_t choice);
  ~LinkEnd() = default;

  Candidate chosen_;
  Domain domain_;
  Registrar registrar_;
};

class RankEnd final : public LinkEnd {
 public:
  enum Access : std::uint64_t { readable = FI_REMOTE_READ, writable = FI_REMOTE_WRITE };

  RankEnd(Discovery& found, const LinkOffer& engine);
  RankEnd(const RankEnd&) = delete;
  ~RankEnd() { close(); }

  [[nodiscard]] std::string address() const { return domain_.address_of(endpoint_.get()); }
  // False if the memory cannot be registered.
  bool expose(std::span<const std::byte> memory, std::uint64_t access, Registration& result);
  // Over TCP the engine's reads and writes are served only in here.
  void serve();
  // After this the engine reaches nothing, not even in a write that it has begun.
  void close() {
    registrar_.close_bound();
    endpoint_.reset();
  }

 private:
  FabricPtr<fid_ep> endpoint_;
};

class EngineEnd final : public LinkEnd {
 public:
  // Called with how to sleep, while a transfer is not done. It throws to give up, after which the link is of
  // no use.
  using Pause = FunctionRef<void(const Watch&)>;

  EngineEnd(Discovery& found, const LinkOffer& rank);
  EngineEnd(const EngineEnd&) = delete;
  ~EngineEnd() {
    registrar_.forget(bounce_.data());
    registrar_.close_bound();
  }

  // `probe` is a readable and writable word of the rank's, whose value this returns.
  std::uint64_t connect(const std::string& address, const RemoteMemory& probe, Pause pause);
  void read(const RemoteMemory& from, std::span<std::byte> into, Pause pause);
  // Returns once the bytes are in the rank's memory.
  void write(const RemoteMemory& to, std::span<const std::byte> from, Pause pause);
  [[nodiscard]] bool uses_counter() const { return counter_works_; }

 private:
  enum class Direction { read, write };

  void transfer(Direction direction, const RemoteMemory& remote, std::span<std::byte> local, Pause pause);
  bool has_completed();

  Mapping bounce_;  // for memory that would have to be registered first
  FabricPtr<fid_cntr> counter_;
  FabricPtr<fid_ep> endpoint_;
  fi_context2 context_{};
  fi_addr_t rank_ = FI_ADDR_NOTAVAIL;
  std::uint64_t transfers_ = 0;
  bool counter_works_ = false;
};

}  // namespace sidelane::core
