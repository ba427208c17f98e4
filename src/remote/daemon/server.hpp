// Accepts connections and admits them. An unauthenticated one costs a socket and a kilobyte, and for no more
// than a few seconds.
#pragma once

#include "remote/daemon/jobs.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::daemon {

class Server {
 public:
  Server(const Service& service, FileDescriptor listener)
      : service_(service), listener_(std::move(listener)), jobs_(service) {}
  Server(const Server&) = delete;
  // Hangs up on all clients, and waits until their sessions are gone.
  ~Server();

  // Returns once `stop` is readable, and for a node daemon, when its last rank has gone.
  void run(const FileDescriptor& stop);

 private:
  struct Client {
    Client(FileDescriptor socket, std::string from) : channel(std::move(socket)), origin(std::move(from)) {}

    Channel channel;
    std::string origin;
    Clock::time_point connected = Clock::now();
    std::optional<Authenticator> authenticator;
    pid_t pid = 0;           // both only for a node daemon
    FileDescriptor process;  // since a rank's forked child may keep its socket open
    std::thread thread;
    std::atomic<bool> is_done = false;
  };

  void accept_all();
  void examine(std::list<Client>::iterator client);
  void serve(Client& client);
  void reject_client(Client& client, const Error& error);

  const Service& service_;
  FileDescriptor listener_;
  Jobs jobs_;
  std::list<Client> unauthenticated_;
  std::list<Client> clients_;
  Alarm client_done_;
  Clock::time_point accept_from_;
  Clock::time_point complaints_since_;
  int complaints_ = 0;
};

}  // namespace sidelane::daemon
