// The short way into shared memory, for the commonest blocking calls: small ones on contiguous datatypes in
// host memory. It is inlined into each MPI function, where most of its conditions are constants.
//
// It does just what BlockingCall would do, so each rank may choose between the two by itself. Any call that
// is unusual or wrong is left to that, and so is the first with a handle.
#pragma once

#include <climits>

#include "base/copy.hpp"
#include "mpi/abi/predefined.hpp"
#include "mpi/blocking/blocking_call.hpp"
#include "mpi/objects/datatypes.hpp"
#include "mpi/objects/device.hpp"

namespace sidelane::mpi {

class PlainCall {
 public:
  // False if the call is not plain.
  [[gnu::always_inline]] bool describe(Offloader& offloader, const CallSite& site,
                                       const Arguments& arguments) {
    const core::CollectiveTraits& kind = traits(site.collective);
    const bool is_regular = kind.form == core::Form::regular && kind.pattern <= core::Pattern::allreduce;
    if (!is_regular && site.collective != core::Collective::alltoallv) return false;
    const Communicators::Entry* communicator = Communicators::find_cached(site.comm);
    if (communicator == nullptr || !(*communicator)->team) return false;
    team_ = &*(*communicator)->team;
    blocking_ = team_->in_shared_memory();
    if (blocking_ == nullptr) return false;

    core::Operation& call = blocking_->call;
    call.function = site.function;
    call.shape.collective = site.collective;
    if (!is_regular &&
        blocking_->shared_memory->expected_bytes(call.shape) > BlockingCall::always_faster_up_to)
      return false;
    call.shape.root = arguments.root;
    call.shape.element = 1;
    call.shape.in_place = kind.pattern == core::Pattern::allreduce && arguments.send.data == MPI_IN_PLACE;
    if (kind.rooted() && (arguments.root < 0 || arguments.root >= team_->size())) return false;
    if (kind.reduces() && !read_reduction(offloader, arguments, call)) return false;
    if (kind.pattern != core::Pattern::barrier) Devices::notice_new_runtimes();
    return is_regular ? read_regular(site.collective, arguments, call.shape)
                      : read_listed(arguments, call.shape);
  }

  [[gnu::always_inline]] void run(core::Collective collective, const core::WaitPolicy& policy) {
    blocking_->call.sequence = team_->sequence().next();
    if (team_->size() > 1) {
      blocking_->shared_memory->run_contiguous(collective, blocking_->call, send_.start, receive_.start,
                                               policy);
    } else if (send_.bytes > 0 && send_.start != receive_.start) {
      core::copy_bytes(receive_.start, send_.start, send_.bytes);
    }
  }

  [[nodiscard]] const core::Operation& operation() const { return blocking_->call; }

 private:
  struct Buffer {
    std::byte* start = nullptr;
    std::uint64_t bytes = 0;
  };

  // The size of an element, or 0 if the buffer is not plain.
  [[gnu::always_inline]] static std::int64_t element_of(const BufferArguments& buffer) {
    const Datatype* type = Datatypes::find_cached(buffer.type);
    const bool is_plain = type != nullptr && type->is_plain && type->size <= INT_MAX &&
                          buffer.data != nullptr && buffer.data != MPI_IN_PLACE &&
                          !Devices::owns(core::address_of(buffer.data));
    return is_plain ? type->size : 0;
  }

  [[gnu::always_inline]] static bool read_reduction(Offloader& offloader, const Arguments& arguments,
                                                    core::Operation& call) {
    const Datatype* type = Datatypes::find_cached(arguments.send.type);
    const std::optional<Op> op = PredefinedOps::find(arguments.op);
    if (type == nullptr || !op || !type->kernels[static_cast<std::size_t>(*op)]) return false;
    call.type = *type->element;
    call.op = *op;
    call.shape.element = core::traits(call.type).packed;
    return offloader.context.engine().can_reduce(call.type);
  }

  [[gnu::always_inline]] static bool read_blocks(const BufferArguments& from, int blocks,
                                                 core::Partition& sizes, Buffer& buffer) {
    sizes.clear();
    if (blocks == 0) return true;
    if (from.count <= 0 || from.count > INT_MAX) return false;
    const std::uint64_t block = from.count * element_of(from);
    sizes.assign(blocks, block);
    buffer = {core::pointer_to(core::address_of(from.data)), blocks * block};
    return block > 0 && block <= BlockingCall::always_faster_up_to;
  }

  [[gnu::always_inline]] bool read_regular(core::Collective collective, const Arguments& arguments,
                                           core::Shape& shape) {
    const int sent = team_->topology().blocks(collective, core::Direction::send, arguments.root);
    const int received = team_->topology().blocks(collective, core::Direction::receive, arguments.root);
    if (!read_blocks(arguments.receive, received, shape.receive, receive_) ||
        !read_blocks(shape.in_place ? arguments.receive : arguments.send, sent, shape.send, send_))
      return false;
    return sent == 0 || received == 0 || shape.in_place ||
           (shape.send.bytes(0) == shape.receive.bytes(0) && are_apart());
  }

  // Only blocks that follow one another, from the buffer's start.
  [[gnu::always_inline]] bool read_list(const BufferArguments& from, core::Partition& sizes,
                                        Buffer& buffer) const {
    const std::int64_t element = element_of(from);
    if (element == 0 || !from.counts || !from.displacements) return false;
    sizes.clear();
    std::int64_t end = 0;
    for (int rank = 0; rank < team_->size(); ++rank) {
      const std::int64_t count = from.counts[rank];
      if (count < 0 || count > INT_MAX - end || (count > 0 && from.displacements[rank] != end)) return false;
      sizes.append(count * element);
      end += count;
    }
    buffer = {core::pointer_to(core::address_of(from.data)), sizes.total()};
    return true;
  }

  [[gnu::always_inline]] bool read_listed(const Arguments& arguments, core::Shape& shape) {
    return read_list(arguments.send, shape.send, send_) &&
           read_list(arguments.receive, shape.receive, receive_) &&
           shape.send.bytes(team_->rank()) == shape.receive.bytes(team_->rank()) && are_apart();
  }

  [[nodiscard]] bool are_apart() const {
    return send_.start + send_.bytes <= receive_.start || receive_.start + receive_.bytes <= send_.start;
  }

  core::Team* team_ = nullptr;
  core::Team::Blocking* blocking_ = nullptr;
  Buffer send_;
  Buffer receive_;
};

}  // namespace sidelane::mpi
