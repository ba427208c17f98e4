// Finds send and receive buffers that share memory.
#pragma once

#include "mpi/objects/user_buffer.hpp"
#include "schedule/shape.hpp"
#include "schedule/topology.hpp"

namespace sidelane::mpi {

class OverlapCheck {
 public:
  // Throws if blocks overlap. Returns true where the call goes on, but must send from a copy: if the overlap
  // is one that programs get away with, or if there are too many pieces to compare at every call.
  bool operator()(std::span<const TypedBlock> send, std::span<const TypedBlock> receive,
                  const core::Shape& shape, const core::Topology& team);

 private:
  struct Pieces {
    // False if they are unknown or too many.
    bool list(std::span<const TypedBlock> blocks);

    core::Layout layout;
    std::vector<core::Layout::Run> runs;
  };

  // Kept, so that a repeated call allocates nothing.
  Pieces sent_;
  Pieces received_;
};

}  // namespace sidelane::mpi
