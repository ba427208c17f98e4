#include "engine/shm_collectives/shm_backend.hpp"

#include "engine/shm_collectives/contiguous_operands.hpp"

namespace sidelane::core {

bool ShmBackend::do_all_run_it() {
  try {
    host_.barrier();
  } catch (const SkippedCall&) {
    return false;
  }
  host_.channel().next_phase();
  return true;
}

void ShmBackend::run(Operation& call, const WaitPolicy& policy) {
  bool is_posted_by_a_peer = false;
  host_.run(call, policy, [&] {
    const CollectiveTraits& kind = traits(call.shape.collective);
    if (fallback_ != nullptr) {
      is_posted_by_a_peer = !do_all_run_it();
      if (is_posted_by_a_peer || kind.pattern == Pattern::barrier) return;
    }
    kind.reduces()
        ? reduce(call)
        : move_data(call.shape.collective, call.shape, PackedBuffer(call.send), PackedBuffer(call.receive));
  });
  if (!is_posted_by_a_peer) return;
  host_.channel().forget_call();
  fallback_->run(call, policy);
}

void ShmBackend::reduce(const Descriptor& call) {
  const Shape& shape = call.shape;
  const CollectiveTraits& kind = traits(shape.collective);
  const ContiguousOperands operands(call, host_.scratch());
  if (kind.pattern != Pattern::reduce_scatter) {
    host_.reduce(operands.input, operands.output, shape.send.total(),
                 kind.rooted() ? shape.root : HostCollectives::everyone);
  } else {
    // In place, the result replaces input that is needed until the end, and the rest of the input must stay.
    const bool is_apart = shape.in_place && shape.send.offset(host_.rank()) > 0;
    const BorrowedScratch sum(host_.scratch(), is_apart ? shape.receive.total() : 0);
    host_.reduce_scatter(operands.input, shape.send, is_apart ? sum.data() : operands.output,
                         kind.form == Form::regular);
    if (is_apart) PackedBuffer(sum.data()).copy_to(operands.output, shape.receive.total());
  }
  operands.store_result();
}

}  // namespace sidelane::core
