// The transport within a host: frames through each rank's inbox, and large messages fetched by their
// receiver.
#pragma once

#include <vector>

#include "transport/peer_table.hpp"
#include "transport/shm/inbox.hpp"
#include "transport/shm/shared_buffers.hpp"
#include "transport/shm/shared_file.hpp"

namespace sidelane::core {

class ShmTransport final : public Transport, Reader {
 public:
  // How much it uses at the start of the file's fixed part, in whole pages.
  static std::size_t bytes_for(const HostMap& where) {
    return round_up(Inbox::bytes_for(where.members.size()), page_size());
  }
  ShmTransport(std::shared_ptr<SharedFile> file, const HostMap& where, std::uint64_t job, bool single_copy);

  // Memory that peers can view. `bytes` is a multiple of the page size.
  SharedMemory allocate(std::size_t bytes);
  void forget(const Mapping& memory) { buffers_->forget(memory); }
  [[nodiscard]] const std::shared_ptr<SharedBuffers>& buffers() const { return buffers_; }

  Abilities abilities() override;
  std::byte* reserve(Peer peer, std::size_t bytes) override;
  void commit(Peer peer, std::size_t bytes) override;
  bool poll(TransportEvents& events) override;
  [[nodiscard]] bool has_backlog() const override { return !unwoken_.empty(); }
  void probe(Peer peer) override;
  void disconnect() override;
  Watch prepare_to_sleep(bool expecting) override;
  void wake_up(bool signalled) override;

 private:
  enum class Readable : std::uint8_t { unknown, yes, no };
  struct Link {
    std::size_t member;
    InboxWriter out;
    Readable readable;
    bool is_listed = false;  // in blocked_
  };

  RemoteMemory describe(const std::byte* local) override { return buffers_->describe({local, 1}); }
  const std::byte* view(const RemoteMemory& remote, std::uint64_t bytes) override;
  bool should_read(Peer peer, std::uint64_t bytes) override;
  bool read(Peer peer, const RemoteMemory& remote, std::span<std::byte> into) override;

  bool is_connected(Peer peer) override;

  [[nodiscard]] Inbox inbox_of(std::size_t member) const {
    return {file_->fixed_part(), members_.size(), member};
  }
  Link& link(Peer peer) {
    Link* known = links_.find(peer);
    return known != nullptr ? *known : add_link(peer);
  }
  Link& add_link(Peer peer);
  bool take_frames(TransportEvents& events, std::size_t most_of_a_ring);
  void wake(const Inbox& other, std::size_t member);
  [[nodiscard]] Clock::duration await_room();

  std::shared_ptr<SharedFile> file_;
  std::vector<int> members_;
  std::size_t member_;
  std::uint64_t job_;
  std::uint64_t identity_;
  bool single_copy_;
  Inbox inbox_;
  std::vector<RingReader> rings_;
  std::uint32_t sleeps_ = 0;
  PeerTable<Link> links_;
  Link* reserved_ = nullptr;          // between reserve() and commit()
  std::vector<Link*> blocked_;        // that have found no room since the last sleep
  std::vector<std::size_t> unwoken_;  // members whose doorbell could not be rung
  std::vector<Peer> gone_;            // and not yet reported
  std::shared_ptr<SharedBuffers> buffers_;
  SharedBuffers::View last_view_;
};

}  // namespace sidelane::core
