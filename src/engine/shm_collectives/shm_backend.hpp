// Runs the blocking collectives of a team on one host in the calling thread: no engine, lock or request.
#pragma once

#include "engine/backend.hpp"
#include "engine/shm_collectives/host_collectives.hpp"

namespace sidelane::core {

class ShmBackend {
 public:
  // In the native API one rank may run a call that another posts. `fallback` then gets it, and is otherwise
  // null.
  ShmBackend(const HostResources& resources, const TeamState& team, std::uint64_t series,
             ExecutorBackend* fallback)
      : host_(resources, team, series), fallback_(fallback) {}

  // As ExecutorBackend::run().
  void run(Operation& call, const WaitPolicy& policy);
  // This rank makes the call in another way. Peers that wait for it here can then tell.
  void skip(SequenceNumber sequence) { host_.channel().skip(sequence); }

  // In place of run() without a fallback, for a call that has no layouts and is no reduce-scatter. A
  // caller that knows `collective` at compile time pays for no choice.
  [[gnu::always_inline]] void run_contiguous(Collective collective, const Descriptor& call, std::byte* send,
                                             std::byte* receive, const WaitPolicy& policy) {
    const CollectiveTraits& kind = traits(collective);
    const auto phases = [&]() __attribute__((always_inline)) {
      if (!kind.reduces()) return move_data(collective, call.shape, send, receive);
      host_.reduce(send, receive, call.shape.send.total(),
                   kind.rooted() ? call.shape.root : HostCollectives::everyone);
    };
    host_.run(call, policy, phases);
  }

 private:
  bool do_all_run_it();
  void move_data(Collective collective, const Shape& shape, PackedBuffer send, PackedBuffer receive);
  void reduce(const Descriptor& call);

  HostCollectives host_;
  ExecutorBackend* fallback_;
};

[[gnu::always_inline]] inline void ShmBackend::move_data(Collective collective, const Shape& shape,
                                                         PackedBuffer send, PackedBuffer receive) {
  const CollectiveTraits& kind = traits(collective);
  const bool is_regular = kind.form == Form::regular && !shape.accepts_less;
  const int me = host_.rank();
  const auto copy_own = [&](int sent_block, int received_block) {
    if (shape.in_place) return;
    send.from(shape.send.offset(sent_block))
        .copy_to(receive.from(shape.receive.offset(received_block)), shape.send.bytes(sent_block));
  };

  switch (kind.pattern) {
    case Pattern::barrier: return host_.barrier();
    case Pattern::bcast: return host_.broadcast(receive, shape.receive.total(), shape.root);
    case Pattern::allgather:
      return host_.allgather(shape.in_place ? receive.from(shape.receive.offset(me)) : send, receive,
                             shape.receive);
    case Pattern::gather:
      if (me != shape.root) return host_.gather(send, shape.send, shape.root, is_regular);
      copy_own(0, me);
      return host_.gather(receive, shape.receive, shape.root, is_regular);
    case Pattern::scatter:
      if (me != shape.root) return host_.scatter(receive, shape.receive, shape.root, is_regular);
      host_.scatter(send, shape.send, shape.root, is_regular);
      return copy_own(me, 0);
    default:
      host_.exchange({.send = {shape.in_place ? receive : send, &shape.send, host_.others()},
                      .receive = {receive, &shape.receive, host_.others()},
                      .is_regular = is_regular,
                      .is_in_place = shape.in_place});
      return copy_own(me, me);
  }
}

}  // namespace sidelane::core
