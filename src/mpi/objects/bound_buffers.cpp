#include "mpi/objects/bound_buffers.hpp"

#include "mpi/objects/device.hpp"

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

bool gathers_in_place(const core::Descriptor& call) {
  return call.shape.in_place && traits(call.shape.collective).pattern == core::Pattern::allgather;
}

}  // namespace

void BoundBuffers::bind(const CallSite& site, const Arguments& arguments, std::pair<Type, Op> reduction,
                        core::Descriptor& call, bool must_copy) {
  call.function = site.function;
  if (traits(site.collective).reduces()) {
    std::tie(call.type, call.op) = reduction;
    call.shape.element = core::traits(call.type).packed;
  }
  const core::Topology& team = call.team->topology;
  describe(arguments, team, call.shape, blocks_);
  Devices::notice_new_runtimes();
  const bool sends_a_copy = overlap_(blocks_.send, blocks_.receive, call.shape, team);
  const bool is_short = gathers_in_place(call) && !blocks_.send.empty();
  send_copy_ = bind_buffer(blocks_.send, must_copy || sends_a_copy || is_short, call.send);
  if (is_short) call.send.clear();
  receive_copy_ = bind_buffer(blocks_.receive, must_copy, call.receive);
}

void BoundBuffers::stage_input(const core::Descriptor& call) {
  if (send_copy_) send_copy_->read_user(send_copy_->copy());
  // The whole copy is written back, so parts that the collective leaves alone must be read first, like
  // inputs.
  if (receive_copy_ && (call.shape.in_place || call.shape.accepts_less))
    receive_copy_->read_user(receive_copy_->copy());
  if (send_copy_ && gathers_in_place(call))
    call.receive.unpack(call.shape.receive.offset(call.rank()), send_copy_->copy());
}

void BoundBuffers::deliver_output(const core::Descriptor& call) {
  if (receive_copy_ && !is_bcast_root(call)) receive_copy_->write_user();
}

}  // namespace sidelane::mpi
