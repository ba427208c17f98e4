#include "engine/executor/data_path.hpp"

#include <cstring>

namespace sidelane::core {

DataPath::DataPath(RankMemory& memory)
    : memory_(memory), source_bounce_(memory.stride()), operand_bounce_(memory.stride()) {
  memory.keep(source_bounce_.span());
  memory.keep(operand_bounce_.span());
}

std::byte* DataPath::address(const Operation& operation, Range range) {
  if (range.space == Space::scratch) return operation.scratch.memory.get() + range.offset;
  return memory_.address(operation, range);
}

void DataPath::read(const Operation& operation, Range range, std::byte* into) {
  if (range.space == Space::scratch) {
    std::memcpy(into, address(operation, range), range.bytes);
  } else {
    memory_.read(operation, range, into);
  }
}

void DataPath::write(const Operation& operation, Range range, const std::byte* from) {
  if (range.space == Space::scratch) {
    std::memcpy(address(operation, range), from, range.bytes);
  } else {
    memory_.write(operation, range, from);
  }
}

void DataPath::deposit(StepRef step, std::uint64_t offset, std::span<const std::byte> incoming) {
  if (incoming.empty()) return;
  Operation& operation = *step.operation;
  operation.stall.has_moved = true;
  const Step& what = step.step();
  const Range target = what.target().slice(offset, incoming.size());
  if (what.action == Action::receive || what.action == Action::copy)
    return write(operation, target, incoming.data());

  const auto combine = [&](const std::byte* message, const std::byte* own, std::byte* result,
                           std::size_t bytes) {
    const bool is_left = what.side == Side::left;
    operation.reducer(is_left ? message : own, is_left ? own : message, result, bytes);
  };
  const Range own = what.action == Action::reduce ? target : what.source().slice(offset, incoming.size());
  const std::byte* own_address = address(operation, own);
  std::byte* target_address = address(operation, target);
  if (own_address != nullptr && target_address != nullptr)
    return combine(incoming.data(), own_address, target_address, own.bytes);

  const std::uint64_t stride = operation.whole(operand_bounce_.size());
  for (std::uint64_t at = 0; at < own.bytes; at += stride) {
    const Range part = own.slice(at, stride);
    read(operation, part, operand_bounce_.data());
    combine(incoming.data() + at, operand_bounce_.data(), operand_bounce_.data(), part.bytes);
    write(operation, target.slice(at, stride), operand_bounce_.data());
  }
}

void DataPath::run_local(StepRef step, std::uint64_t offset, std::uint64_t bytes) {
  Operation& operation = *step.operation;
  operation.stall.has_moved = true;
  const Range source = step.step().source().slice(offset, bytes);
  const std::byte* from = address(operation, source);
  if (step.step().action == Action::copy) {
    if (std::byte* to = address(operation, step.step().target().slice(offset, bytes))) {
      // MPI libraries let a program pass its own block of the receive buffer as the send buffer.
      if (to != from) read(operation, source, to);
      return;
    }
  }
  if (from != nullptr) return deposit(step, offset, {from, source.bytes});

  const std::uint64_t stride = operation.whole(source_bounce_.size());
  for (std::uint64_t at = 0; at < source.bytes; at += stride) {
    const Range part = source.slice(at, stride);
    read(operation, part, source_bounce_.data());
    deposit(step, offset + at, {source_bounce_.data(), part.bytes});
  }
}

}  // namespace sidelane::core
