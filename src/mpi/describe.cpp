#include "mpi/describe.hpp"

#include "api/context.hpp"
#include "mpi/abi/extra_reductions.hpp"
#include "mpi/abi/predefined.hpp"
#include "mpi/objects/datatypes.hpp"

namespace sidelane::mpi {
namespace {

using core::CollectiveTraits;
using core::Direction;
using core::Form;
using core::Pattern;

// What the MPI standard calls a buffer's arguments.
struct Names {
  std::string_view buffer;
  std::string_view count;
  std::string_view displacements;
  std::string_view type;
};

Names names_of(const CollectiveTraits& kind, Direction direction) {
  const bool sending = direction == Direction::send;
  const bool listed = kind.lists(sending ? kind.send : kind.receive);
  const bool has_both = kind.lists(kind.send) && kind.lists(kind.receive);
  if (kind.pattern == Pattern::bcast) return {"buffer", "count", "", "datatype"};
  const std::string_view buffer = sending ? "sendbuf" : "recvbuf";
  if (kind.pattern == Pattern::reduce_scatter)
    return {buffer, kind.form == Form::v ? "recvcounts" : "recvcount", "", "datatype"};
  if (kind.reduces()) return {buffer, "count", "", "datatype"};
  const bool typed = kind.form == Form::w;
  if (sending)
    return {buffer, listed ? "sendcounts" : "sendcount", has_both ? "sdispls" : "displs",
            typed ? "sendtypes" : "sendtype"};
  return {buffer, listed ? "recvcounts" : "recvcount", has_both ? "rdispls" : "displs",
          typed ? "recvtypes" : "recvtype"};
}

class BufferReader {
 public:
  BufferReader(const BufferArguments& buffer, Names names, std::vector<TypedBlock>& blocks)
      : buffer_(buffer), names_(names), blocks_(blocks) {}

  void read(const CollectiveTraits& kind, core::Parts parts, int count, core::Partition& partition) {
    if (count == 0) return;
    if (buffer_.data == MPI_IN_PLACE)
      throw MpiError(MPI_ERR_BUFFER, "{} is MPI_IN_PLACE, which is not allowed here", names_.buffer);
    if (!kind.lists(parts))
      return partition.assign(count, add(0, buffer_.count, count, buffer_.type, std::nullopt));

    const bool consecutive = kind.pattern == Pattern::reduce_scatter;
    if (!buffer_.counts) throw MpiError(MPI_ERR_ARG, "{} is null", names_.count);
    if (!buffer_.displacements && !consecutive)
      throw MpiError(MPI_ERR_ARG, "{} is null", names_.displacements);
    if (kind.form == Form::w && buffer_.types == nullptr)
      throw MpiError(MPI_ERR_ARG, "{} is null", names_.type);
    in_bytes_ = kind.form == Form::w;
    std::int64_t next = 0;
    for (int i = 0; i < count; next += buffer_.counts[i++]) {
      partition.append(add(consecutive ? next : buffer_.displacements[i], buffer_.counts[i], 1,
                           in_bytes_ ? buffer_.types[i] : buffer_.type, i));
    }
  }

 private:
  // Adds `repeats` blocks that follow one another, and returns the size of one.
  std::uint64_t add(std::int64_t displacement, std::int64_t count, int repeats, MPI_Datatype handle,
                    std::optional<int> index) {
    const auto named = [&](std::string_view name, bool indexed) {
      return indexed ? fmt::format("{}[{}]", name, *index) : std::string(name);
    };
    if (count < 0)
      throw MpiError(MPI_ERR_COUNT, "{} is {}, but cannot be negative",
                     named(names_.count, index.has_value()), count);
    if (count == 0) return 0;
    if (is_null(handle))
      throw MpiError(MPI_ERR_TYPE, "{} is MPI_DATATYPE_NULL", named(names_.type, in_bytes_));
    const Datatype& type =
        blocks_.empty() || blocks_.back().handle != handle ? Datatypes::get(handle) : *blocks_.back().type;
    if (type.size == 0) return 0;
    if (count > std::numeric_limits<std::int64_t>::max() / repeats / type.size) {
      throw MpiError(MPI_ERR_COUNT, "{} is {}, which is more than memory can hold",
                     named(names_.count, index.has_value()), count);
    }
    // A null buffer is MPI_BOTTOM if the datatype or the displacement holds an address.
    if (buffer_.data == nullptr && type.true_lb == 0 && (!in_bytes_ || displacement == 0)) {
      throw MpiError(MPI_ERR_BUFFER, "{} is null, but {} is {}", names_.buffer,
                     named(names_.count, index.has_value()), count);
    }
    blocks_.push_back({core::address_of(buffer_.data) + displacement * (in_bytes_ ? 1 : type.extent),
                       count * repeats, handle, &type});
    return count * type.size;
  }

  const BufferArguments& buffer_;
  Names names_;
  std::vector<TypedBlock>& blocks_;
  bool in_bytes_ = false;  // the w forms, which also list their types
};

bool is_in_place(const Arguments& arguments, const CollectiveTraits& kind, bool is_root) {
  if (kind.on_neighbors() || kind.send == core::Parts::none || (kind.rooted() && !is_root)) return false;
  if (kind.pattern == Pattern::scatter) return arguments.receive.data == MPI_IN_PLACE;
  // Some libraries let a reduction name its buffer twice, and what is meant is plain.
  const bool named_twice = kind.reduces() && arguments.send.data == arguments.receive.data;
  return arguments.send.data == MPI_IN_PLACE || named_twice;
}

}  // namespace

std::optional<Reason> classify_reduction(const Arguments& arguments, std::pair<Type, Op>& reduction) {
  if (arguments.op == MPI_OP_NULL || arguments.op == MPI_Op{})
    throw MpiError(MPI_ERR_OP, "op is MPI_OP_NULL");
  if (is_null(arguments.send.type)) throw MpiError(MPI_ERR_TYPE, "datatype is MPI_DATATYPE_NULL");
  const std::optional<Op> op = PredefinedOps::find(arguments.op);
  if (!op) return Reason::user_operation;
  const Datatype& datatype = Datatypes::get(arguments.send.type);
  const std::optional<Type> type = datatype.element;
  if (datatype.kernels[static_cast<std::size_t>(*op)]) {
    reduction = {*type, *op};
    return std::nullopt;
  }
  if (const std::optional<Type> extra = ExtraReductions::find(arguments.send.type, *op)) {
    reduction = {*extra, *op};
    return std::nullopt;
  }
  // A library may accept yet more, such as logical operations on floats.
  const bool is_logical = *op == Op::land || *op == Op::lor || *op == Op::lxor;
  if (!type || !datatype.is_predefined || *type <= Type::boolean || is_logical)
    return Reason::unusual_reduction;
  throw MpiError(MPI_ERR_OP, "op is {}, which is not defined on a datatype of {}", core::name(*op),
                 core::traits(*type).name);
}

std::uint64_t agreed_bytes(core::Collective collective, const Arguments& arguments,
                           const core::Topology& team) {
  const CollectiveTraits& kind = traits(collective);
  if (!kind.has_agreed_size()) return 0;
  // The receive side counts on every rank, except on a gather's leaves and at a scatter's root.
  const bool is_root = team.rank == arguments.root;
  const bool sending = is_root ? kind.pattern == Pattern::scatter : kind.pattern == Pattern::gather;
  const BufferArguments& buffer = sending ? arguments.send : arguments.receive;
  const int blocks = buffer.counts ? team.size() : 1;
  std::int64_t count = buffer.count;
  for (int i = 0; buffer.counts && i < blocks; ++i) count += buffer.counts[i];
  if (count == 0) return 0;
  if (count < 0 || is_null(buffer.type)) return 1;
  return (static_cast<std::uint64_t>(count) * Datatypes::get(buffer.type).size + blocks - 1) / blocks;
}

void describe(const Arguments& arguments, const core::Topology& team, core::Shape& shape,
              UserBlocks& blocks) {
  const CollectiveTraits& kind = traits(shape.collective);
  if (kind.on_neighbors() && !team.neighbors) throw MpiError(MPI_ERR_TOPOLOGY, "comm has no topology");
  if (kind.rooted() && (arguments.root < 0 || arguments.root >= team.size())) {
    throw MpiError(MPI_ERR_ROOT, "root is {}, but the ranks of comm are 0 to {}", arguments.root,
                   team.size() - 1);
  }
  shape.root = arguments.root;
  shape.in_place = is_in_place(arguments, kind, team.rank == shape.root);
  shape.accepts_less = kind.allows_spare_room() && !(shape.in_place && kind.pattern == Pattern::alltoall);
  blocks.send.clear();
  blocks.receive.clear();
  const Names send_names = names_of(kind, Direction::send);
  const Names receive_names = names_of(kind, Direction::receive);
  const int sent = team.blocks(shape.collective, Direction::send, shape.root);
  const int received = team.blocks(shape.collective, Direction::receive, shape.root);

  if (!shape.in_place || kind.pattern == Pattern::scatter) {
    BufferReader(arguments.send, send_names, blocks.send).read(kind, kind.send, sent, shape.send);
  }
  BufferArguments receive = arguments.receive;
  if (kind.pattern == Pattern::reduce_scatter && shape.in_place) {
    BufferReader(receive, receive_names, blocks.receive).read(kind, kind.send, sent, shape.send);
    shape.receive.assign(1, shape.send.bytes(team.rank));
  } else if (!shape.ignores_receive_buffer(team.rank)) {
    if (shape.collective == core::Collective::reduce_scatter) receive.count = receive.counts[team.rank];
    BufferReader(receive, receive_names, blocks.receive).read(kind, kind.receive, received, shape.receive);
  }
  // The libraries put a short block in its place, and then pass on the whole of that place.
  shape.in_place |= kind.pattern == Pattern::allgather && shape.send.total() < shape.receive.bytes(team.rank);

  core::complete_shape(shape, team, send_names.count, receive_names.count);
}

}  // namespace sidelane::mpi
