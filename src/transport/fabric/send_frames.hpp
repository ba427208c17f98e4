// The registered buffers that frames are sent from. A provider holds one for as long as its peer does not
// take it, so slow peers must not get them all.
#pragma once

#include <utility>
#include <vector>

namespace sidelane::core {

template <class Frame>
class SendFrames {
 public:
  void add(Frame& frame) { free_.push_back(&frame); }

  // The fewer are free, the fewer one peer may hold.
  [[nodiscard]] bool has_one_for(std::size_t held_by_peer) const { return 4 * held_by_peer < free_.size(); }
  [[nodiscard]] Frame& next() const { return *free_.back(); }
  void take_next() {
    free_.pop_back();
    ++taken_;
  }
  void give_back(Frame& frame) {
    free_.push_back(&frame);
    --taken_;
    has_turned_over_ = true;
  }
  [[nodiscard]] std::size_t taken() const { return taken_; }

  // Whether none has been free since the last call. Then stalled peers hold them all, and more are needed.
  bool is_stuck() { return !std::exchange(has_turned_over_, !free_.empty()) && free_.empty(); }

 private:
  std::vector<Frame*> free_;
  std::size_t taken_ = 0;
  bool has_turned_over_ = true;
};

}  // namespace sidelane::core
