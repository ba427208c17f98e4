#include "mpi/objects/bound_buffers.hpp"

#include "mpi/objects/device.hpp"
#include "mpi/objects/overlap.hpp"

namespace sidelane::mpi {
namespace {

std::unique_ptr<StagedBuffer> bind_buffer(std::span<const TypedBlock> blocks, bool must_copy,
                                          core::Layout& layout) {
  if (!must_copy && !needs_library(blocks)) {
    lay_out(blocks, layout);
    return nullptr;
  }
  auto staged = std::make_unique<StagedBuffer>(blocks);
  layout.append(core::address_of(staged->copy().data()), staged->copy().size());
  return staged;
}

bool is_bcast_root(const core::Descriptor& call) {
  return call.shape.collective == core::Collective::bcast && call.rank() == call.shape.root;
}

}  // namespace

void BoundBuffers::bind(const Arguments& arguments, core::Descriptor& call, bool must_copy) {
  const core::Topology& team = call.team->topology;
  describe(arguments, team, call.shape, blocks_);
  Devices::notice_new_runtimes();
  const bool sends_a_copy = check_overlap(blocks_.send, blocks_.receive, call.shape, team);
  send_copy_ = bind_buffer(blocks_.send, must_copy || sends_a_copy, call.send);
  receive_copy_ = bind_buffer(blocks_.receive, must_copy, call.receive);
}

void BoundBuffers::stage_input(const core::Descriptor& call) {
  if (send_copy_) send_copy_->read_user(send_copy_->copy());
  // The whole copy is written back, so parts that the collective leaves alone must be read first, like
  // inputs.
  if (receive_copy_ &&
      (call.shape.in_place || is_bcast_root(call) || traits(call.shape.collective).on_neighbors()))
    receive_copy_->read_user(receive_copy_->copy());
}

void BoundBuffers::deliver_output(const core::Descriptor& call) {
  if (receive_copy_ && !is_bcast_root(call)) receive_copy_->write_user();
}

}  // namespace sidelane::mpi
