// Describes the commonest calls in a few nanoseconds: regular ones on contiguous datatypes in host memory.
#pragma once

#include "mpi/describe.hpp"
#include "mpi/objects/datatypes.hpp"
#include "mpi/objects/device.hpp"

namespace sidelane::mpi {

// One buffer of such a call.
struct PlainBuffer {
  bool read(const BufferArguments& buffer, int count) {
    constexpr std::int64_t most_elements = std::int64_t{1} << 31;  // so that no product of sizes wraps
    if (count == 0) return true;
    if (buffer.data == nullptr || buffer.data == MPI_IN_PLACE || buffer.count <= 0 ||
        buffer.count > most_elements || is_null(buffer.type))
      return false;
    const Datatype& type = Datatypes::get(buffer.type);
    start = core::address_of(buffer.data);
    blocks = count;
    block_bytes = buffer.count * type.size;
    return type.is_plain && !Devices::owns(start);
  }
  [[nodiscard]] std::int64_t end() const { return start + blocks * block_bytes; }
  void store(core::Partition& partition, core::Layout& layout) const {
    partition.assign(blocks, block_bytes);
    layout.append(start, blocks * block_bytes);
  }

  std::int64_t start = 0;
  int blocks = 0;
  std::int64_t block_bytes = 0;
};

// False, with `call` unchanged, for any other call and for one with a bad argument. describe() takes those.
inline bool describe_plain(const Arguments& arguments, const core::Topology& team, core::Descriptor& call) {
  core::Shape& shape = call.shape;
  const core::CollectiveTraits& kind = traits(shape.collective);
  if (kind.form != core::Form::regular || kind.pattern > core::Pattern::allreduce ||
      static_cast<unsigned>(arguments.root) >= static_cast<unsigned>(team.size()))
    return false;
  const bool in_place = kind.pattern == core::Pattern::allreduce && arguments.send.data == MPI_IN_PLACE;
  PlainBuffer send;
  PlainBuffer receive;
  Devices::notice_new_runtimes();
  if (!send.read(arguments.send,
                 in_place ? 0 : team.blocks(shape.collective, core::Direction::send, arguments.root)) ||
      !receive.read(arguments.receive,
                    team.blocks(shape.collective, core::Direction::receive, arguments.root)))
    return false;
  if (send.blocks > 0 && receive.blocks > 0 &&
      (send.block_bytes != receive.block_bytes || (send.start < receive.end() && receive.start < send.end())))
    return false;

  shape.root = arguments.root;
  shape.in_place = in_place;
  send.store(shape.send, call.send);
  receive.store(shape.receive, call.receive);
  if (in_place) shape.send.assign(1, receive.block_bytes);
  return true;
}

}  // namespace sidelane::mpi
