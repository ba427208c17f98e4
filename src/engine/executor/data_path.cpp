#include "engine/executor/data_path.hpp"

#include "base/copy.hpp"

namespace sidelane::core {

DataPath::DataPath(RankMemory& memory)
    : memory_(memory), source_bounce_(memory.stride()), operand_bounce_(memory.stride()) {}

std::byte* DataPath::address(const Execution& execution, Range range) {
  if (range.space == Space::scratch) return execution.scratch.data() + range.offset;
  return memory_.address(*execution.operation, range);
}

void DataPath::read(const Execution& execution, Range range, std::byte* into) {
  if (range.space == Space::scratch) {
    copy_bytes(into, address(execution, range), range.bytes);
  } else {
    memory_.read(*execution.operation, range, into);
  }
}

void DataPath::write(const Execution& execution, Range range, const std::byte* from) {
  if (range.space == Space::scratch) {
    copy_bytes(address(execution, range), from, range.bytes);
  } else {
    memory_.write(*execution.operation, range, from);
  }
}

void DataPath::deposit(const StepState& step, std::uint64_t offset, std::span<const std::byte> incoming) {
  if (incoming.empty()) return;
  Execution& execution = step.execution();
  execution.has_moved = true;
  const Step& what = *step.step;
  const Range target = what.target().slice(offset, incoming.size());
  if (what.action == Action::receive || what.action == Action::copy)
    return write(execution, target, incoming.data());

  const Range own = what.own_operand().slice(offset, incoming.size());
  const std::byte* own_address = address(execution, own);
  std::byte* target_address = address(execution, target);
  if (own_address != nullptr && target_address != nullptr)
    return combine(step, incoming.data(), own_address, target_address, own.bytes);

  const std::uint64_t stride = execution.whole(operand_bounce_.size());
  for (std::uint64_t at = 0; at < own.bytes; at += stride) {
    const Range part = own.slice(at, stride);
    read(execution, part, operand_bounce_.data());
    combine(step, incoming.data() + at, operand_bounce_.data(), operand_bounce_.data(), part.bytes);
    write(execution, target.slice(at, stride), operand_bounce_.data());
  }
}

void DataPath::copy(const StepState& giver, const StepState& step, std::uint64_t offset,
                    std::uint64_t bytes) {
  Execution& execution = giver.execution();
  execution.has_moved = true;
  const Range source = giver.step->source().slice(offset, bytes);
  const std::byte* from = address(execution, source);
  if (step.step->action == Action::copy) {
    if (std::byte* to = address(execution, step.step->target().slice(offset, bytes))) {
      // MPI libraries let a program pass its own block of the receive buffer as the send buffer.
      if (to != from) read(execution, source, to);
      return;
    }
  }
  if (from != nullptr) return deposit(step, offset, {from, source.bytes});

  const std::uint64_t stride = execution.whole(source_bounce_.size());
  for (std::uint64_t at = 0; at < source.bytes; at += stride) {
    const Range part = source.slice(at, stride);
    read(execution, part, source_bounce_.data());
    deposit(step, offset + at, {source_bounce_.data(), part.bytes});
  }
}

void DataPath::divide_slice(Execution& execution) {
  const std::uint64_t bytes = std::min(execution.undivided, execution.whole(operand_bounce_.size()));
  execution.undivided -= bytes;
  execution.has_moved = true;
  const Range sums{Space::receive, execution.undivided, bytes};
  std::byte* in_place = address(execution, sums);
  std::byte* here = in_place != nullptr ? in_place : operand_bounce_.data();
  if (in_place == nullptr) read(execution, sums, here);
  divide(execution.operation->type, {here, bytes}, static_cast<int>(execution.peers.size()));
  if (in_place == nullptr) write(execution, sums, here);
}

}  // namespace sidelane::core
