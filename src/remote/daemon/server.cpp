#include "remote/daemon/server.hpp"

#include <malloc.h>
#include <unistd.h>

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_unauthenticated = 512;
constexpr Clock::duration time_to_prove = 10s;
constexpr Clock::duration time_to_flush = 2s;
constexpr int complaints_a_minute = 100;

bool is_readable(const FileDescriptor& file) {
  pollfd watched{file.get(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

void hang_up(const Channel& channel) { shutdown(channel.socket().get(), SHUT_RDWR); }

}  // namespace

Server::~Server() {
  for (const Client& client : clients_) hang_up(client.channel);
  for (Client& client : clients_) client.thread.join();
}

void Server::run(const FileDescriptor& stop) {
  for (Sleeper sleeper; !is_readable(stop);) {
    accept_all();
    for (auto next = unauthenticated_.begin(); next != unauthenticated_.end();) examine(next++);
    const auto gone = clients_.remove_if([](Client& client) {
      if (client.process && is_readable(client.process)) {
        hang_up(client.channel);
        client.process = {};
      }
      if (client.is_done) client.thread.join();
      return !client.thread.joinable();
    });
    if (gone > 0) malloc_trim(0);
    if (service_.is_node && clients_.empty() && unauthenticated_.empty()) return;

    sleeper.add({stop.get()});
    sleeper.add(client_done_, false);
    sleeper.add(Clock::now() >= accept_from_ ? Waitable::Watch{listener_.get()}
                                             : Waitable::Watch{.limit = 100ms});
    for (Client& client : unauthenticated_) sleeper.add(client.channel, true);
    for (const Client& client : clients_) sleeper.add({client.process.get()});
    sleeper.sleep(unauthenticated_.empty() ? 1h : 1000ms);
  }
}

void Server::accept_all() {
  for (std::size_t count = 0; count < most_unauthenticated / 8;
       ++count) {  // few enough that none is evicted unheard
    SocketAddress address;
    FileDescriptor socket = accept_from(listener_, &address);
    if (!socket && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
      accept_from_ = Clock::now() + 100ms;
    if (!socket) return;
    // The oldest goes, so that idle connections cannot lock a rank out.
    if (unauthenticated_.size() == most_unauthenticated) {
      reject_client(unauthenticated_.front(),
                    {SIDELANE_UNAVAILABLE, "too many connections are waiting to be admitted"});
      unauthenticated_.pop_front();
    }
    Client& client = unauthenticated_.emplace_back(std::move(socket), address.text());
    try {
      if (service_.is_node) {
        ucred who{};
        socklen_t length = sizeof who;
        if (getsockopt(client.channel.socket().get(), SOL_SOCKET, SO_PEERCRED, &who, &length) != 0 ||
            who.uid != geteuid())
          fail(SIDELANE_UNAVAILABLE, "this daemon serves only its own user");
        client.pid = who.pid;
        client.process = open_process(who.pid);
      } else {
        keep_alive(client.channel.socket(), 30s);
      }
      client.authenticator.emplace(client.channel);
    } catch (const Error& error) {
      reject_client(client, error);
      unauthenticated_.pop_back();
    }
  }
}

void Server::examine(std::list<Client>::iterator client) {
  try {
    const control::Message* answer = client->channel.receive();
    if (answer == nullptr) {
      if (Clock::now() - client->connected > time_to_prove)
        fail(SIDELANE_UNAVAILABLE, "no proof of the key came in time");
      return;
    }
    client->authenticator->admit(client->channel, *answer, service_.key);
    if (clients_.size() >= service_.limits.clients) {
      fail(SIDELANE_UNAVAILABLE, "the engine has {} clients, the limit that sidelaned --max-clients sets",
           clients_.size());
    }
    client->channel.limit_messages(service_.limits.message_bytes);
    client->thread = std::thread([this, &client = *client] { serve(client); });
    clients_.splice(clients_.end(), unauthenticated_, client);
  } catch (const std::exception&) {
    reject_client(*client, current_error());
    unauthenticated_.erase(client);
  }
}

void Server::reject_client(Client& client, const Error& error) {
  client.channel.send_fault(error);
  if (Clock::now() - complaints_since_ > 1min) {
    complaints_since_ = Clock::now();
    complaints_ = 0;
  }
  if (++complaints_ > complaints_a_minute) return;
  service_.log(
      fmt::format("refused {}: {}{}", client.origin, error.what(),
                  complaints_ == complaints_a_minute ? "; no more refusals are logged this minute" : ""));
}

void Server::serve(Client& client) {
  Channel& channel = client.channel;
  try {
    jobs_.serve(channel, client.pid, client.origin);
  } catch (const std::exception&) {  // by now the session is gone, and touches the rank's memory no more
    const Error error = current_error();
    service_.log(fmt::format("dropped {}: {}", client.origin, error.what()));
    channel.builder().Clear();
    channel.send_fault(error);
  }
  Sleeper sleeper;
  for (const auto deadline = Clock::now() + time_to_flush; channel.backlog() > 0 && Clock::now() < deadline;
       channel.flush()) {
    sleeper.add({channel.socket().get(), POLLOUT});
    sleeper.sleep(100ms);
  }
  client.is_done = true;
  client_done_.ring();
}

}  // namespace sidelane::daemon
