#include "base/waiting.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

namespace sidelane::core {
namespace {

timespec to_timespec(Clock::duration time) {
  using namespace std::chrono_literals;
  return {time / 1s, (time % 1s) / 1ns};
}

}  // namespace

Alarm::Alarm() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void Alarm::ring() const { eventfd_write(event_.get(), 1); }

void Alarm::wake_up(bool signalled) {
  eventfd_t ignored = 0;
  if (signalled) eventfd_read(event_.get(), &ignored);
}

Timer::Timer() : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create") {}

void Timer::ring_after(Clock::duration delay) const {
  const itimerspec once{.it_value = to_timespec(delay)};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

void Timer::wake_up(bool signalled) {
  std::uint64_t expiries = 0;
  if (signalled) std::ignore = read(timer_.get(), &expiries, sizeof expiries);
}

void Sleeper::add(Waitable& source, bool expecting) {
  add(source.prepare_to_sleep(expecting));
  sources_.back() = &source;
}

void Sleeper::add(const Waitable::Watch& watch) {
  if (sources_.size() == sources_.capacity())
    sources_.reserve(2 * sources_.size() + 8);  // so that the two lists stay alike if memory runs out
  descriptors_.push_back({watch.descriptor, watch.events, 0});
  sources_.push_back(nullptr);
  limit_ = std::min(limit_, watch.limit);
}

void Sleeper::sleep(Clock::duration limit) {
  using namespace std::chrono_literals;
  limit = std::min(limit, std::exchange(limit_, Clock::duration::max()));
  if (limit > 0s) {
    const timespec timeout = to_timespec(limit);
    ppoll(descriptors_.data(), descriptors_.size(), &timeout, nullptr);
  }
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i] != nullptr) sources_[i]->wake_up(descriptors_[i].revents != 0);
  }
  descriptors_.clear();
  sources_.clear();
}

}  // namespace sidelane::core
