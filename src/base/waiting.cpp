#include "base/waiting.hpp"

#include <sys/eventfd.h>

#include <algorithm>

namespace sidelane::core {

Alarm::Alarm() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void Alarm::ring() const { eventfd_write(event_.get(), 1); }

void Alarm::wake_up(bool signalled) {
  eventfd_t ignored = 0;
  if (signalled) eventfd_read(event_.get(), &ignored);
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
    const timespec timeout{limit / 1s, (limit % 1s) / 1ns};
    ppoll(descriptors_.data(), descriptors_.size(), &timeout, nullptr);
  }
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i] != nullptr) sources_[i]->wake_up(descriptors_[i].revents != 0);
  }
  descriptors_.clear();
  sources_.clear();
}

}  // namespace sidelane::core
