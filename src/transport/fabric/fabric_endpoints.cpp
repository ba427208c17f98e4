// The parts of FabricTransport that are not on a message's path: its endpoints, buffers and addresses.
#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "transport/fabric/fabric_transport.hpp"

namespace sidelane::core {
namespace {

constexpr std::size_t room_for_headers = 128;  // so that a power of two of data takes no further frame
// Past this, peers' credits overlap, and the provider's resource management holds a sender back for a moment.
constexpr std::size_t most_receive_frames = 192;
constexpr std::size_t most_injected_bytes = 256;  // rxm takes far more, but only by copying it again

}  // namespace

FabricTransport::FabricTransport(Candidate chosen, FabricPtr<fi_info> info, const Options& options)
    : job_(options.job),
      self_(options.self),
      ranks_(options.ranks),
      chosen_(std::move(chosen)),
      signal_(options.signal),
      // Over TCP each frame costs a system call, and rxm would split a large one again.
      frame_bytes_(chosen_.is_rdma() || chosen_.provider.ends_with("ofi_rxm") ? 8 * KiB
                                                                              : 64 * KiB + room_for_headers),
      inject_bytes_(std::min(info->tx_attr->inject_size, most_injected_bytes)),
      domain_(std::move(info), options.share),
      registrar_(domain_.get(), *domain_.info().domain_attr),
      liveness_(options.probe_address, options.link_timeout) {
  endpoints_[frames] = domain_.is_scalable() ? domain_.open_contexts() : Endpoint{domain_.open_endpoint()};
  if (!chosen_.is_rdma() && !domain_.is_scalable()) endpoints_[writes] = {domain_.open_endpoint()};
  const auto senders = static_cast<std::size_t>(options.peers) + 1;
  add_frames(send_frames,
             std::min({senders * (buffers_per_peer + 2), most_receive_frames, domain_.info().rx_attr->size}));
  retry_backlog();
}

void FabricTransport::add_frames(std::size_t sends, std::size_t receives) {
  FrameBlock made{Mapping((sends + receives) * frame_bytes_), {}};
  check_fabric(registrar_.add(made.memory.span(), FI_SEND | FI_RECV, endpoint(frames), made.registration),
               fmt::format("registering {} bytes (see ulimit -l)", made.memory.size()));
  const FrameBlock& block = frame_blocks_.emplace_back(std::move(made));
  for (std::size_t i = 0; i < sends + receives; ++i) {
    Work& work = works_.emplace_back();
    work.kind = i < sends ? Work::Kind::send : Work::Kind::receive;
    work.frame = block.memory.data() + i * frame_bytes_;
    work.descriptor = block.registration.descriptor;
    i < sends ? sends_.add(work) : unposted_receives_.push_back(&work);
  }
}

void FabricTransport::housekeep() {
  liveness_.housekeep();
  try {
    if (sends_.is_stuck()) add_frames(send_frames / 4, 0);
  } catch (const Error&) {
    return;  // without more locked memory, frames wait for the slow peers
  }
}

// Each lane's name and then the liveness probe's address, each after a byte for its length.
std::string FabricTransport::own_addresses() const {
  const SocketAddress probe = liveness_.address();
  std::string record;
  for (const std::string& field :
       {domain_.address_of(endpoint(frames)),
        endpoints_[writes].transmit ? domain_.address_of(endpoint(writes)) : std::string(),
        std::string(reinterpret_cast<const char*>(&probe.storage), probe.length)})
    record += static_cast<char>(field.size()) + field;
  return record;
}

std::string FabricTransport::address_field(Peer peer, std::size_t field) const {
  const std::string record = addresses_->record_of(static_cast<int>(peer));
  for (std::size_t at = 0; at < record.size(); --field) {
    const std::size_t length = static_cast<unsigned char>(record[at++]);
    if (field == 0) return record.substr(at, length);
    at += length;
  }
  return {};
}

SocketAddress FabricTransport::probe_address(Peer peer) const {
  const std::string field = address_field(peer, lanes);
  SocketAddress address;
  address.length = static_cast<socklen_t>(std::min(field.size(), sizeof address.storage));
  std::memcpy(&address.storage, field.data(), address.length);
  return address;
}

void FabricTransport::end_trial(const Findings& findings) {
  is_on_trial_ = false;
  signal_ = findings.signal;
  is_within_machine_ = findings.is_within_machine;
  if (!findings.descriptor_wakes) domain_.ignore_wait_descriptor();
  if (!findings.probes_reach) liveness_.close();
  for (auto& [peer, link] : links_) link.contacted = false;  // so that closing does not wait for them
}

std::string FabricTransport::description() const {
  return fmt::format(
      "{} on {}{}{}{}", chosen_.provider, chosen_.interface, signal_ == WriteSignal::token ? " (tokens)" : "",
      domain_.has_wait_descriptor() ? "" : " (polled)", liveness_.is_usable() ? "" : " (no probes)");
}

Transport::Abilities FabricTransport::abilities() {
  return {.frame_bytes = frame_bytes_ - sizeof(FrameHeader),
          .eager_limit = chosen_.is_rdma() ? 16 * KiB : 64 * KiB,
          .writer = this};
}

void FabricTransport::disconnect() {
  liveness_.close();
  registrar_.close_bound();
  endpoints_ = {};
}

}  // namespace sidelane::core
