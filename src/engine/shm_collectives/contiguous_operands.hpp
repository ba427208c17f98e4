#pragma once

#include "base/scratch_pool.hpp"
#include "engine/operation.hpp"
#include "engine/shm_collectives/packed_buffer.hpp"

namespace sidelane::core {

// A reduction's operands and result in one piece each, as the kernels need them.
class ContiguousOperands {
 public:
  ContiguousOperands(const Descriptor& call, ScratchPool& scratch)
      : source_(call.shape.in_place ? call.receive : call.send),
        target_(call.receive),
        input_copy_(scratch, source_.is_contiguous() ? 0 : call.shape.send.total()),
        output_copy_(scratch, target_.is_contiguous() ? 0 : call.shape.receive.total()),
        result_bytes_(call.shape.receive.total()),
        input(source_.is_contiguous() ? source_.data() : input_copy_.data()),
        output(target_.is_contiguous() ? target_.data() : output_copy_.data()) {
    if (!source_.is_contiguous()) source_.read(0, call.shape.send.total(), input);
  }
  void store_result() const {
    if (!target_.is_contiguous()) target_.write(0, result_bytes_, output);
  }

 private:
  PackedBuffer source_;
  PackedBuffer target_;
  BorrowedScratch input_copy_;
  BorrowedScratch output_copy_;
  std::uint64_t result_bytes_;

 public:
  std::byte* const input;
  std::byte* const output;
};

}  // namespace sidelane::core
