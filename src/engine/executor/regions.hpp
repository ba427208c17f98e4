// The stretches of an operation's buffers that the network reads or writes. Each is registered once, for all
// the messages in it, when the first of them needs that.
#pragma once

#include <vector>

#include "messaging/message.hpp"
#include "schedule/range.hpp"

namespace sidelane::core {

class DataPath;
class Network;
struct Execution;
struct StepState;

class Regions {
 public:
  // Null for a message that the network does not move where it lies. `is_lasting` is as in Region.
  Region* find(const StepState& step, const Network& network, DataPath& data, bool is_lasting);

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] bool has(Space space) const;
  void clear() {
    entries_.clear();
    is_planned_ = false;
  }

 private:
  struct Entry {
    const Writer* writer = nullptr;
    Range range;
    Region region;
  };

  void plan(const Execution& execution, const Network& network, DataPath& data, bool is_lasting);

  std::vector<Entry> entries_;  // by writer, space and offset
  bool is_planned_ = false;
};

}  // namespace sidelane::core
