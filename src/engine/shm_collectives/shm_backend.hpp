// Runs the blocking collectives of a team on one host in the calling thread: no engine, lock or request.
#pragma once

#include "algorithms/selection.hpp"
#include "engine/backend.hpp"
#include "engine/shm_collectives/host_collectives.hpp"

namespace sidelane::core {

// In MPI a blocking collective matches only blocking ones. In the native API one rank may run a call that
// another posts.
enum class Matching { by_form, any_form };

constexpr bool is_irregular_alltoall(Collective collective) {
  return collective == Collective::alltoallv || collective == Collective::alltoallw;
}

class ShmBackend final : public CollectiveBackend {
 public:
  // With Matching::any_form, `executor` gets the calls that a peer turns out to have posted.
  ShmBackend(std::unique_ptr<HostCollectives> host, const Selection& selection, Matching matching,
             CollectiveBackend& executor)
      : host_(std::move(host)), selection_(selection), matching_(matching), executor_(executor) {}

  [[nodiscard]] Kind kind() const override { return Kind::shared_memory; }
  bool takes(const Descriptor& call, const WaitPolicy& policy) override;
  void run(Operation& call, const WaitPolicy& policy) override;
  // No rank knows all sizes of an alltoallv before it has run, so the last one stands in for it.
  [[nodiscard]] std::uint64_t expected_bytes(const Shape& shape) const override {
    return is_irregular_alltoall(shape.collective) ? host_->last_streamed_block() : shape.agreed_bytes();
  }
  void skip(SequenceNumber sequence) override { host_->channel().skip(sequence); }

  // In place of run() with Matching::by_form, for a call that has no layouts and is no reduce-scatter. A
  // caller that knows `collective` at compile time pays for no choice.
  [[gnu::always_inline]] void run_contiguous(Collective collective, const Descriptor& call, std::byte* send,
                                             std::byte* receive, const WaitPolicy& policy) {
    const CollectiveTraits& kind = traits(collective);
    const auto phases = [&]() __attribute__((always_inline)) {
      if (!kind.reduces()) return move_data(collective, call.shape, send, receive);
      host_->reduce(send, receive, call.shape.send.total(),
                    kind.rooted() ? call.shape.root : HostCollectives::everyone);
    };
    host_->run(call, policy, phases);
  }

 private:
  bool do_all_run_it();
  void move_data(Collective collective, const Shape& shape, PackedBuffer send, PackedBuffer receive);
  void reduce(const Descriptor& call);

  std::unique_ptr<HostCollectives> host_;
  const Selection& selection_;
  Matching matching_;
  CollectiveBackend& executor_;
};

[[gnu::always_inline]] inline void ShmBackend::move_data(Collective collective, const Shape& shape,
                                                         PackedBuffer send, PackedBuffer receive) {
  const CollectiveTraits& kind = traits(collective);
  const bool is_regular = kind.form == Form::regular;
  const int me = host_->rank();
  const auto copy_own = [&](int sent_block, int received_block) {
    if (shape.in_place) return;
    send.from(shape.send.offset(sent_block))
        .copy_to(receive.from(shape.receive.offset(received_block)), shape.send.bytes(sent_block));
  };

  switch (kind.pattern) {
    case Pattern::barrier: return host_->barrier();
    case Pattern::bcast: return host_->broadcast(receive, shape.receive.total(), shape.root);
    case Pattern::allgather:
      return host_->allgather(shape.in_place ? receive.from(shape.receive.offset(me)) : send, receive,
                              shape.receive);
    case Pattern::gather:
      if (me != shape.root) return host_->gather(send, shape.send, shape.root, is_regular);
      copy_own(0, me);
      return host_->gather(receive, shape.receive, shape.root, is_regular);
    case Pattern::scatter:
      if (me != shape.root) return host_->scatter(receive, shape.receive, shape.root, is_regular);
      host_->scatter(send, shape.send, shape.root, is_regular);
      return copy_own(me, 0);
    default:
      host_->exchange({.send = {shape.in_place ? receive : send, &shape.send, host_->others()},
                       .receive = {receive, &shape.receive, host_->others()},
                       .is_regular = is_regular,
                       .is_in_place = shape.in_place});
      return copy_own(me, me);
  }
}

}  // namespace sidelane::core
