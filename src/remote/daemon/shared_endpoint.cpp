#include "remote/daemon/shared_endpoint.hpp"

#include "base/error.hpp"
#include "messaging/wire.hpp"

namespace sidelane::daemon {

class SharedEndpoint::Port final : public MailboxTransport {
 public:
  Port(SharedEndpoint& shared, Peer self, Mailbox& mailbox, std::uint64_t eager_limit)
      : MailboxTransport(self, mailbox, shared.pool_), shared_(shared), eager_limit_(eager_limit) {}

  ~Port() override { writer().expect_writes(-expected_writes_); }

  Abilities abilities() override {
    return {shared_.abilities_.frame_bytes - sizeof(Address), eager_limit_, nullptr, this};
  }
  std::byte* reserve(Peer peer, std::size_t bytes) override {
    return shared_.reserve(shared_.endpoint_of(peer), {self_, peer}, bytes);
  }
  void commit(Peer peer, std::size_t bytes) override {
    shared_.opened_.transport->commit(shared_.endpoint_of(peer), sizeof(Address) + bytes);
  }
  // The rank may have left an endpoint that lives on.
  void probe(Peer peer) override {
    if (!shared_.probed_.insert(peer).second) return;
    shared_.opened_.transport->probe(shared_.endpoint_of(peer));
    shared_.send_address(shared_.endpoint_of(peer), {self_, peer});
  }

 private:
  [[nodiscard]] Writer& writer() const { return *shared_.abilities_.writer; }

  bool register_memory(std::span<const std::byte> memory, Role role, Registration& result) override {
    if (!pool_.is_chunk(memory)) return false;
    const auto [entry, is_new] = shared_.chunks_.try_emplace({memory.data(), role});
    if (is_new && !writer().register_memory(memory, role, entry->second)) {
      shared_.chunks_.erase(entry);
      return false;
    }
    result = {entry->second.remote, entry->second.descriptor};
    return true;
  }
  [[nodiscard]] std::uint64_t largest_write() const override { return writer().largest_write(); }
  void write(const Write& write) override {
    Write onward = write;
    onward.peer = shared_.endpoint_of(write.peer);
    onward.cookie = shared_.writes_.insert({&mailbox_, write.cookie});
    writer().write(onward);
  }
  void expect_writes(int change) override {
    expected_writes_ += change;
    writer().expect_writes(change);
  }
  // A signal carries no address, so the endpoint recalls whose it is.
  Token draw_signal() override {
    for (;;) {
      if (const Token signal = writer().draw_signal(); shared_.signals_.try_emplace(signal, &mailbox_).second)
        return signal;
    }
  }

  SharedEndpoint& shared_;
  std::uint64_t eager_limit_;
  int expected_writes_ = 0;
};

SharedEndpoint::~SharedEndpoint() {
  if (opened_.transport) opened_.transport->disconnect();  // before its registrations end
}

void SharedEndpoint::open(Opened opened) {
  if (opened_.transport) reject("the ranks have not passed on what their engines said");
  opened_ = std::move(opened);
  abilities_ = opened_.transport->abilities();
}

std::unique_ptr<Transport> SharedEndpoint::attach(Peer rank, std::optional<std::uint64_t> eager_limit) {
  if (!opened_.transport) reject("the ranks have not passed on what their engines said");
  return std::make_unique<Port>(*this, rank, mailboxes_.try_emplace(rank, alarm_).first->second,
                                eager_limit.value_or(abilities_.eager_limit));
}

std::byte* SharedEndpoint::reserve(Peer endpoint, Address address, std::size_t bytes) const {
  std::byte* frame = opened_.transport->reserve(endpoint, sizeof address + bytes);
  if (frame == nullptr) return nullptr;
  std::memcpy(frame, &address, sizeof address);
  return frame + sizeof address;
}

bool SharedEndpoint::send_address(Peer endpoint, Address address) const {
  if (reserve(endpoint, address, 0) == nullptr) return false;
  opened_.transport->commit(endpoint, sizeof address);
  return true;
}

void SharedEndpoint::on_frame(Peer endpoint, std::span<const std::byte> frame) {
  const auto address = decode<Address>(frame);
  if (frame.size() < sizeof address ||
      index(address.from) >= static_cast<std::size_t>(opened_.endpoints.ranks()) ||
      endpoint_of(address.from) != endpoint)
    return;
  if (address.to == everybody && departed_.insert(address.from).second) {
    for (auto& [rank, mailbox] : mailboxes_)
      mailbox.on_lost(address.from, "its process has ended or closed its context");
  }
  const auto to = mailboxes_.find(address.to);
  if (to == mailboxes_.end()) return;
  if (frame.size() > sizeof address) return to->second.on_frame(address.from, frame.subspan(sizeof address));
  if (to->second.is_closed()) to_tell_.emplace(endpoint, address.to);
}

void SharedEndpoint::on_signal(Token signal) {
  if (const auto expected = signals_.extract(signal)) expected.mapped()->on_signal(signal);
}

void SharedEndpoint::on_written(Token cookie) {
  const OwnWrite write = *writes_.find(cookie);
  writes_.erase(cookie);
  write.mailbox->on_written(write.cookie);
}

void SharedEndpoint::on_lost(Peer endpoint, const std::string& reason) {
  for (const int lost : opened_.endpoints.members(static_cast<int>(endpoint))) {
    for (auto& [rank, mailbox] : mailboxes_) mailbox.on_lost(Peer{lost}, reason);
  }
}

void SharedEndpoint::on_cut_off(Peer endpoint, const std::string& reason) {
  for (const int lost : opened_.endpoints.members(static_cast<int>(endpoint))) {
    for (auto& [rank, mailbox] : mailboxes_) mailbox.on_cut_off(Peer{lost}, reason);
  }
}

bool SharedEndpoint::poll() {
  if (!opened_.transport) return false;
  const bool any = opened_.transport->poll(*this);
  const auto tell = [&](const auto& news) { return send_address(news.first, {news.second, everybody}); };
  return std::erase_if(to_tell_, tell) > 0 || any;
}

void SharedEndpoint::housekeep() {
  probed_.clear();
  if (opened_.transport) opened_.transport->housekeep();
}

void SharedEndpoint::prepare_to_sleep(Sleeper& sleeper, bool expecting) const {
  if (opened_.transport) sleeper.add(*opened_.transport, expecting);
}

void SharedEndpoint::drain(Clock::time_point deadline) {
  if (opened_.transport) opened_.transport->drain(*this, deadline);
}

}  // namespace sidelane::daemon
