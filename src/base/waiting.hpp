// Sleeping until any of several sources has work.
#pragma once

#include <poll.h>

#include <vector>

#include "base/system.hpp"

namespace sidelane::core {

class Waitable {
 public:
  struct Watch {
    int descriptor = -1;
    short events = POLLIN;
    Clock::duration limit = Clock::duration::max();  // for how long the descriptor can be relied on
  };

  // Makes a descriptor signal the next event.
  virtual Watch prepare_to_sleep(bool expecting) = 0;
  // May run beside another thread's use of the source.
  virtual void wake_up(bool /*signalled*/) {}

 protected:
  ~Waitable() = default;
};

// Wakes a sleeper from another thread.
class Alarm final : public Waitable {
 public:
  Alarm();
  void ring() const;
  [[nodiscard]] const FileDescriptor& descriptor() const { return event_; }
  Watch prepare_to_sleep(bool /*expecting*/) override { return {event_.get()}; }
  void wake_up(bool signalled) override;

 private:
  FileDescriptor event_;
};

// Wakes a sleeper a moment later, when the caller has moved on.
class Timer final : public Waitable {
 public:
  Timer();
  void ring_after(Clock::duration delay) const;
  Watch prepare_to_sleep(bool /*expecting*/) override { return {timer_.get()}; }
  void wake_up(bool signalled) override;

 private:
  FileDescriptor timer_;
};

// Kept between uses, so that sleeping allocates nothing.
class Sleeper {
 public:
  void add(Waitable& source, bool expecting);
  void add(const Waitable::Watch& watch);
  // Returns when something that was added has work, and forgets them all.
  void sleep(Clock::duration limit);

 private:
  std::vector<pollfd> descriptors_;
  std::vector<Waitable*> sources_;
  Clock::duration limit_ = Clock::duration::max();
};

}  // namespace sidelane::core
