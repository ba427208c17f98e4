// The way from a DPU's engine into its ranks' memory. Each rank has a domain of its own, so its keys open
// nothing of another rank's.
#pragma once

#include <deque>

#include "base/backoff.hpp"
#include "base/error.hpp"
#include "base/fifo.hpp"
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

// One endpoint for any number of ranks, each with many transfers under way. One thread uses it.
class EngineEnd final : public LinkEnd {
 public:
  enum class Direction { read, write };
  struct Transfer {
    Direction direction;
    RemoteMemory remote;
    std::span<std::byte> local;  // in memory that the registrar keeps
    Token token;
  };
  // Any thread may let go of it. What has been issued for it then ends unseen, or never.
  struct Rank {
    std::vector<Token> completed;  // a write has landed by then
    std::optional<Error> failure;  // after which no transfer starts

    // The link's.
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    Fifo<Transfer> waiting;
    int issued = 0;
  };

  // One of `found`'s candidates, of the provider that the rank will choose.
  static std::size_t choose(const Discovery& found, const LinkOffer& rank);
  EngineEnd(Discovery& found, std::size_t choice);
  EngineEnd(const EngineEnd&) = delete;
  ~EngineEnd() { registrar_.close_bound(); }

  std::shared_ptr<Rank> add_rank(const std::string& address);
  [[nodiscard]] std::uint64_t largest_transfer() const { return domain_.info().ep_attr->max_msg_size; }
  void start(const std::shared_ptr<Rank>& rank, const Transfer& transfer);
  // Returns whether anything happened.
  bool poll();
  [[nodiscard]] bool is_busy() const { return free_.size() < works_.size() || !backlogged_.empty(); }
  Watch prepare_to_sleep(bool expecting) override;

 private:
  struct Work {
    fi_context2 for_provider{};  // first, so that a completion's context is the Work
    std::weak_ptr<Rank> rank;
    Token token{};
    std::uint64_t key = 0;
  };

  bool issue_waiting(const std::shared_ptr<Rank>& rank);
  ssize_t issue(const std::shared_ptr<Rank>& rank, const Transfer& transfer);
  void release(Work& work, int error);

  std::deque<Work> works_;
  std::vector<Work*> free_;
  std::vector<std::weak_ptr<Rank>> backlogged_;
  std::optional<Backoff> retry_;  // if the provider has refused a call for now
  FabricPtr<fid_ep> endpoint_;
};

}  // namespace sidelane::core
