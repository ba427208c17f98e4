// The transport within a host: frames through shared rings, and large messages fetched by their receiver.
#pragma once

#include <vector>

#include "bootstrap/bootstrap.hpp"
#include "transport/shm/ring.hpp"
#include "transport/shm/segment.hpp"
#include "transport/shm/shared_buffers.hpp"
#include "transport/shm/shared_file.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class ShmTransport final : public Transport, Reader {
 public:
  // Collective over the whole job. `members` are this host's ranks, ascending.
  ShmTransport(const Bootstrap& bootstrap, std::span<const int> members, std::uint64_t job, bool single_copy);

  // Memory that peers can view. `bytes` is a multiple of the page size.
  SharedMemory allocate(std::size_t bytes);
  void forget(const Mapping& memory) { buffers_->forget(memory); }
  [[nodiscard]] const std::shared_ptr<SharedBuffers>& buffers() const { return buffers_; }

  Abilities abilities() override;
  std::byte* reserve(Peer peer, std::size_t bytes) override { return link(peer).out.reserve(bytes); }
  void commit(Peer peer, std::size_t bytes) override;
  bool poll(TransportEvents& events) override;
  void probe(Peer peer) override;
  void disconnect() override;
  Watch prepare_to_sleep(bool expecting) override;
  void wake_up(bool signalled) override;

 private:
  struct PeerInfo {
    std::int64_t process;
    std::uint64_t identity_address;  // of identity_
  };
  enum class Readable { unknown, yes, no };
  struct Link {
    Peer peer;
    std::size_t member;
    PeerInfo info;
    RingWriter out;
    RingReader in;
    Readable readable;
    bool gone = false;
  };

  RemoteMemory describe(const std::byte* local) override { return buffers_->describe({local, 1}); }
  const std::byte* view(const RemoteMemory& remote, std::uint64_t bytes) override;
  bool should_read(Peer peer, std::uint64_t bytes) override;
  bool read(Peer peer, const RemoteMemory& remote, std::span<std::byte> into) override;

  bool is_connected(Peer peer) override;

  Link& link(Peer peer) { return links_[link_of_[index(peer)]]; }
  bool take_frames(Link& from, TransportEvents& events);
  void wake(const Link& other, Segment::Sleep if_at_least);

  std::uint64_t job_;
  std::uint64_t identity_;
  std::size_t member_;
  SharedFile file_;
  std::optional<Segment> segment_;
  std::vector<Link> links_;
  std::vector<std::uint32_t> link_of_;
  std::shared_ptr<SharedBuffers> buffers_;
  SharedBuffers::View last_view_;
};

}  // namespace sidelane::core
