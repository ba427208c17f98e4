// The short way into shared memory, for the commonest blocking calls: those on contiguous datatypes in
// host memory.
//
// It does just what BlockingCall would do, so each rank may choose between the two by itself. Any call that
// is unusual or wrong is left to that, and so is the first with a handle.
#pragma once

#include <climits>

#include "mpi/abi/predefined.hpp"
#include "mpi/objects/datatypes.hpp"
#include "mpi/objects/device.hpp"
#include "mpi/offloader.hpp"

namespace sidelane::mpi {

class FastPath {
 public:
  static constexpr bool has(core::Collective collective) {
    const core::CollectiveTraits& kind = traits(collective);
    return (kind.form == core::Form::regular && kind.pattern <= core::Pattern::allreduce) ||
           collective == core::Collective::alltoallv;
  }

  explicit FastPath(core::Collective collective) : collective_(collective) {}

  // False if the call must take the longer way.
  bool describe(Offloader& offloader, const CallSite& site, const Arguments& arguments) {
    const core::CollectiveTraits& kind = traits(collective_);
    const Communicators::Entry* communicator = Communicators::find_cached(site.comm);
    if (communicator == nullptr || !(*communicator)->team) return false;
    team_ = &*(*communicator)->team;
    blocking_ = team_->blocking();
    if (blocking_ == nullptr || !blocking_->shared_memory) return false;

    core::Operation& call = blocking_->call;
    call.function = site.function;
    call.shape.collective = collective_;
    call.shape.root = arguments.root;
    call.shape.element = 1;
    call.shape.accepts_less = kind.allows_spare_room();
    call.shape.in_place = kind.pattern == core::Pattern::allreduce && arguments.send.data == MPI_IN_PLACE;
    if (kind.rooted() && (arguments.root < 0 || arguments.root >= team_->size())) return false;
    if (kind.reduces() && !read_reduction(offloader, arguments, call)) return false;
    if (kind.pattern != core::Pattern::barrier) Devices::notice_new_runtimes();
    if (!(kind.form == core::Form::regular ? read_regular(arguments, call.shape)
                                           : read_listed(arguments, call.shape)))
      return false;
    return team_->routes().find(collective_, core::CallForm::blocking, block_bytes_).runner ==
           core::Runner::shared_memory;
  }

  void run(const core::WaitPolicy& policy) {
    blocking_->call.sequence = team_->sequence().next();
    blocking_->shared_memory->run_contiguous(collective_, blocking_->call, send_.start, receive_.start,
                                             policy);
  }

  [[nodiscard]] const core::Operation& operation() const { return blocking_->call; }

 private:
  struct Buffer {
    std::byte* start = nullptr;
    std::uint64_t bytes = 0;
  };

  // The size of an element, or 0 if the buffer is not contiguous host memory.
  static std::int64_t element_of(const BufferArguments& buffer) {
    const Datatype* type = Datatypes::find_cached(buffer.type);
    const bool is_usable = type != nullptr && type->is_contiguous && type->size <= INT_MAX &&
                           buffer.data != nullptr && buffer.data != MPI_IN_PLACE &&
                           !Devices::owns(core::address_of(buffer.data));
    return is_usable ? type->size : 0;
  }

  static bool read_reduction(Offloader& offloader, const Arguments& arguments, core::Operation& call) {
    const Datatype* type = Datatypes::find_cached(arguments.send.type);
    const std::optional<Op> op = PredefinedOps::find(arguments.op);
    if (type == nullptr || !op || !type->kernels[static_cast<std::size_t>(*op)]) return false;
    call.type = *type->element;
    call.op = *op;
    call.float_mode = core::FloatMode::of_this_thread;
    call.shape.element = core::traits(call.type).packed;
    return offloader.context.engine().can_reduce(call.type);
  }

  bool read_blocks(const BufferArguments& from, int blocks, core::Partition& sizes, Buffer& buffer) {
    sizes.clear();
    if (blocks == 0) return true;
    if (from.count <= 0 || from.count > INT_MAX) return false;
    block_bytes_ = from.count * element_of(from);
    sizes.assign(blocks, block_bytes_);
    buffer = {core::pointer_to(core::address_of(from.data)), blocks * block_bytes_};
    return block_bytes_ > 0 && block_bytes_ <= INT_MAX;
  }

  bool read_regular(const Arguments& arguments, core::Shape& shape) {
    const int sent = team_->topology().blocks(collective_, core::Direction::send, arguments.root);
    const int received = team_->topology().blocks(collective_, core::Direction::receive, arguments.root);
    if (!read_blocks(arguments.receive, received, shape.receive, receive_) ||
        !read_blocks(shape.in_place ? arguments.receive : arguments.send, sent, shape.send, send_))
      return false;
    return sent == 0 || received == 0 || shape.in_place ||
           (shape.send.bytes(0) == shape.receive.bytes(0) && are_apart());
  }

  // Only blocks that follow one another, from the buffer's start.
  bool read_list(const BufferArguments& from, core::Partition& sizes, Buffer& buffer) const {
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

  bool read_listed(const Arguments& arguments, core::Shape& shape) {
    return read_list(arguments.send, shape.send, send_) &&
           read_list(arguments.receive, shape.receive, receive_) &&
           shape.send.bytes(team_->rank()) == shape.receive.bytes(team_->rank()) && are_apart();
  }

  [[nodiscard]] bool are_apart() const {
    return send_.start + send_.bytes <= receive_.start || receive_.start + receive_.bytes <= send_.start;
  }

  core::Collective collective_;
  core::Team* team_ = nullptr;
  core::Team::Blocking* blocking_ = nullptr;
  std::uint64_t block_bytes_ = 0;  // the agreed size
  Buffer send_;
  Buffer receive_;
};

}  // namespace sidelane::mpi
