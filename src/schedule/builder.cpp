#include "schedule/builder.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {

Range Builder::scratch(std::uint64_t bytes) {
  const Range range{Space::scratch, scratch_bytes_, bytes};
  scratch_bytes_ += bytes;
  return range;
}

Builder::Handle Builder::send(int peer, Range source) {
  if (peer != rank_) return add(Action::send, peer, source, {Space::send, 0, source.bytes});
  to_self_.push(source);
  return std::nullopt;
}

Builder::Handle Builder::receive(int peer, Range target) {
  if (peer != rank_) return add(Action::receive, peer, {Space::send, 0, target.bytes}, target);
  if (to_self_.empty()) reject("rank {} lists itself more often as a source than as a destination", rank_);
  const Range source = to_self_.pop();
  return copy(source, accepts_less_ ? target.slice(0, source.bytes) : target);
}

Builder::Handle Builder::receive_reduce(int peer, Side side, Range own, Range target) {
  return add(Action::receive_reduce, peer, own, target, side);
}

Builder::Handle Builder::copy(Range source, Range target) {
  return source == target ? std::nullopt : add(Action::copy, 0, source, target);
}

Builder::Handle Builder::reduce(Range source, Range target) { return add(Action::reduce, 0, source, target); }

void Builder::order(Handle before, Handle after) {
  if (before && after) edges_.push_back({*before, *after});
}

Builder::Handle Builder::add(Action action, int peer, Range source, Range target, Side side) {
  if (source.bytes != target.bytes) {
    fail(SIDELANE_MISMATCH, "rank {} sends itself {} bytes but receives {}", rank_, source.bytes,
         target.bytes);
  }
  if (source.bytes == 0) return std::nullopt;
  return add({source.offset, target.offset, source.bytes, peer, 0, action, source.space, target.space, side});
}

StepId Builder::add(Step step) {
  const auto id = static_cast<StepId>(steps_.size());
  if (step.has_peer()) {
    MessageCounts& counts = messages_[step.peer];
    step.message = (step.receives() ? counts.received : counts.sent)++;
  }
  steps_.push_back(step);
  if (step.bytes == 0) return id;

  conflicts_.clear();
  // Nothing writes the send space. A read of the step's own target is covered by the write.
  if (step.has_source() && step.source_space != Space::send && step.source() != step.target()) {
    hazards(step.source_space).read(step.source(), id, conflicts_);
  }
  if (step.has_target()) hazards(step.target_space).write(step.target(), id, conflicts_);
  std::sort(conflicts_.begin(), conflicts_.end());
  conflicts_.erase(std::unique(conflicts_.begin(), conflicts_.end()), conflicts_.end());
  for (const StepId earlier : conflicts_) edges_.push_back({earlier, id});
  return id;
}

}  // namespace sidelane::core
