// Accepts connections, admits them and passes them on, all on one thread. An unauthenticated one costs a
// socket and a kilobyte, and for no more than a few seconds.
#pragma once

#include <list>

#include "remote/daemon/jobs.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::daemon {

class Server {
 public:
  Server(const Service& service, FileDescriptor listener, Jobs& jobs)
      : service_(service), listener_(std::move(listener)), jobs_(jobs) {}

  // Returns once `stop` is readable, and for a node daemon, when its last rank has gone.
  void run(const FileDescriptor& stop);

 private:
  struct Client {
    Client(FileDescriptor socket, std::string from)
        : applicant{Channel(std::move(socket)), {}, std::move(from)} {}

    Applicant applicant;
    Clock::time_point since = Clock::now();
    std::optional<Authenticator> authenticator;
    FileDescriptor process;  // on a node, since a rank's forked child may keep its socket open
    bool is_answered = false;
  };

  void accept_all();
  void examine(std::list<Client>::iterator client);
  bool attend(Client& client);
  void reject_client(Client& client, const Error& error);

  const Service& service_;
  FileDescriptor listener_;
  Jobs& jobs_;
  std::list<Client> unauthenticated_;
  std::list<Client> admitted_;  // that have yet to say what they want, or to take the answer
  Clock::time_point accept_from_;
  Clock::time_point complaints_since_;
  int complaints_ = 0;
};

}  // namespace sidelane::daemon
