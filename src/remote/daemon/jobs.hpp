// Where the server sends the clients that it has admitted. Only the server's thread calls, and nothing waits.
#pragma once

#include <sys/types.h>

#include "remote/daemon/service.hpp"
#include "remote/protocol/channel.hpp"

namespace sidelane::daemon {

// A rank that has proved the key and asks to join a job.
struct Applicant {
  [[nodiscard]] const control::Join& join() const {
    return expect<control::Join>(*control::GetMessage(first_message.data()));
  }

  Channel channel;
  std::vector<std::byte> first_message;  // verified
  std::string origin;
  pid_t process = 0;  // only for a node daemon
};

class Jobs {
 public:
  virtual ~Jobs() = default;

  // Takes the applicant's channel, or throws and leaves it.
  virtual void add(Applicant& applicant) = 0;
  virtual void send_status(Channel& /*channel*/) { reject("a control message came out of turn"); }
  [[nodiscard]] virtual std::size_t ranks() const = 0;

  virtual void housekeep() = 0;
  virtual void prepare_to_sleep(Sleeper& sleeper) = 0;
};

}  // namespace sidelane::daemon
