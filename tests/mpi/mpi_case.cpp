#include "mpi/mpi_case.hpp"

#include <array>

namespace sidelane::test {
namespace {

using core::Collective;
using core::Pattern;
constexpr std::int32_t gap = -99;

IntType any_type(std::mt19937_64& random) {
  constexpr std::array sizes{1, 1, 2, 3, 4, 6, 12};
  return random_type(random, sizes.at(random() % sizes.size()), static_cast<int>(random() % 4));
}

}  // namespace

// Listed blocks lie in reverse order, with gaps.
void MpiCase::Side::lay_out(const std::vector<Values>& blocks, bool listed, bool typed, const IntType& common,
                            std::mt19937_64& random) {
  const std::size_t entries = std::max<std::size_t>(blocks.size(), 1);
  counts.assign(entries, 0);
  offsets.assign(entries, 0);
  for (std::size_t i = 0; i < entries; ++i) types.push_back(typed ? any_type(random) : common);
  std::vector<std::int64_t> starts(blocks.size());
  std::int64_t next = 0;
  for (std::size_t n = 0; n < blocks.size(); ++n) {
    const std::size_t i = listed ? blocks.size() - 1 - n : n;
    const IntType& type = types[i];
    counts[i] = static_cast<int>(blocks[i].size() / type.offsets.size());
    starts[i] = next - (typed ? *std::min_element(type.offsets.begin(), type.offsets.end()) : 0);
    offsets[i] = static_cast<int>(typed ? starts[i] * std::int64_t{sizeof(int)} : starts[i] / type.extent);
    next += (counts[i] + (listed ? 1 : 0)) * type.extent;
  }
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    for (int element = 0; element < counts[i]; ++element) {
      for (const std::int64_t offset : types[i].offsets)
        positions.push_back(starts[i] + element * types[i].extent + offset);
    }
  }
  std::int64_t low = 0;
  std::int64_t high = 0;
  for (const std::int64_t position : positions)
    std::tie(low, high) = std::pair(std::min(low, position), std::max(high, position));
  for (std::int64_t& position : positions) position -= low - 1;
  memory.resize(high - low + 3);
  address = &memory[1 - low];
  for (const IntType& type : types) handles.push_back(*type.handle);
}

void MpiCase::Side::move_to_bottom() {
  MPI_Aint start = 0;
  MPI_Get_address(address, &start);
  address = MPI_BOTTOM;
  for (std::size_t i = 0; i < types.size(); ++i) {
    MPI_Datatype moved{};
    MPI_Type_create_hindexed_block(1, 1, &start, handles[i], &moved);
    MPI_Type_create_resized(*owned(moved), start, types[i].extent * MPI_Aint{sizeof(int)}, &handles[i]);
    types[i].handle = owned(handles[i]);
  }
}

Values MpiCase::Side::filled(const Values& stream) const {
  Values values(memory.size(), gap);
  for (std::size_t i = 0; i < stream.size(); ++i) values[positions[i]] = stream[i];
  return values;
}

void MpiCase::Side::spoil() {
  types.clear();
  std::fill(counts.begin(), counts.end(), -1);
  std::fill(offsets.begin(), offsets.end(), -1);
  std::fill(handles.begin(), handles.end(), MPI_DATATYPE_NULL);
}

MpiCase::MpiCase(const Case& model, int rank, std::mt19937_64& random, bool tame)
    : model_(model), rank_(rank), large_counts_(random() % 3 == 0) {
  const core::CollectiveTraits& kind = model.kind();
  const Case::Buffers buffers = model.buffers(rank);
  sent_ = joined(buffers.send);
  before_ = joined(buffers.before);
  after_ = joined(buffers.after);
  const bool typed = kind.form == core::Form::w;
  const IntType type = tame ? random_type(random, kind.reduces() ? 1 : 1 + rank % 3, 0) : any_type(random);
  send_.lay_out(buffers.send, kind.lists(kind.send) && !kind.reduces(), typed, type, random);
  receive_.lay_out(buffers.before, kind.lists(kind.receive), typed,
                   kind.reduces() || tame ? type : any_type(random), random);
  for (Side* side : {&send_, &receive_}) {
    if (!kind.reduces() && !tame && random() % 8 == 0) side->move_to_bottom();
  }
  reset();
}

void MpiCase::reset() {
  std::copy_n(send_.filled(sent_).begin(), send_.memory.size(), send_.memory.begin());
  std::copy_n(receive_.filled(before_).begin(), receive_.memory.size(), receive_.memory.begin());
}

void MpiCase::check() const {
  Values stream = after_;
  // What follows the result of a reduce-scatter in place is undefined.
  for (std::size_t i = stream.size(); i < before_.size(); ++i)
    stream.push_back(receive_.memory[receive_.positions[i]]);
  CHECK_THAT(receive_.memory == receive_.filled(stream),
             "wrong result on rank " + std::to_string(rank_) + " of " + model_.text());
  CHECK_THAT(send_.memory == send_.filled(sent_), "the send buffer changed in " + model_.text());
}

// Calls the form that `mode` asks for.
#define FORMS(Blocking, Nonblocking, Persistent, ...)              \
  (mode == Mode::blocking      ? Blocking(__VA_ARGS__)             \
   : mode == Mode::nonblocking ? Nonblocking(__VA_ARGS__, request) \
                               : Persistent(__VA_ARGS__, MPI_INFO_NULL, request))
#if MPI_VERSION >= 4
#define CALL(Name, name, ...)                                                              \
  if constexpr (std::is_same_v<Count, int>) {                                              \
    return FORMS(MPI_##Name, MPI_I##name, PERSISTENT(Name), __VA_ARGS__, comm);            \
  } else {                                                                                 \
    return FORMS(MPI_##Name##_c, MPI_I##name##_c, MPI_##Name##_init_c, __VA_ARGS__, comm); \
  }
#else
#define CALL(Name, name, ...) return FORMS(MPI_##Name, MPI_I##name, PERSISTENT(Name), __VA_ARGS__, comm);
#endif

template <class Count, class Offset>
int MpiCase::dispatch(MPI_Comm comm, Mode mode, MPI_Request* request) {
  const bool in_place = model_.is_in_place(rank_);
  const bool scatters = model_.kind().pattern == Pattern::scatter;
  const void* in = in_place && !scatters ? MPI_IN_PLACE : send_.address;
  void* out = in_place && scatters ? MPI_IN_PLACE : receive_.address;
  const std::vector<Count> sent(send_.counts.begin(), send_.counts.end());
  const std::vector<Count> received(receive_.counts.begin(), receive_.counts.end());
  const std::vector<Offset> from(send_.offsets.begin(), send_.offsets.end());
  const std::vector<Offset> to(receive_.offsets.begin(), receive_.offsets.end());
  const std::vector<MPI_Aint> wide_from(from.begin(), from.end());
  const std::vector<MPI_Aint> wide_to(to.begin(), to.end());
  const Count* terms = in_place ? received.data() : sent.data();
  MPI_Datatype type = receive_.handles[0];
  const int root = model_.root;
#define SEND in, sent[0], send_.handles[0]
#define SEND_V in, sent.data(), from.data(), send_.handles[0]
#define SEND_W(offsets) in, sent.data(), (offsets).data(), send_.handles.data()
#define RECEIVE out, received[0], type
#define RECEIVE_V out, received.data(), to.data(), type
#define RECEIVE_W(offsets) out, received.data(), (offsets).data(), receive_.handles.data()
  // clang-format off
  switch (model_.collective) {
    case Collective::barrier: break;
    case Collective::bcast: CALL(Bcast, bcast, RECEIVE, root)
    case Collective::gather: CALL(Gather, gather, SEND, RECEIVE, root)
    case Collective::gatherv: CALL(Gatherv, gatherv, SEND, RECEIVE_V, root)
    case Collective::scatter: CALL(Scatter, scatter, SEND, RECEIVE, root)
    case Collective::scatterv: CALL(Scatterv, scatterv, SEND_V, RECEIVE, root)
    case Collective::allgather: CALL(Allgather, allgather, SEND, RECEIVE)
    case Collective::allgatherv: CALL(Allgatherv, allgatherv, SEND, RECEIVE_V)
    case Collective::alltoall: CALL(Alltoall, alltoall, SEND, RECEIVE)
    case Collective::alltoallv: CALL(Alltoallv, alltoallv, SEND_V, RECEIVE_V)
    case Collective::alltoallw: CALL(Alltoallw, alltoallw, SEND_W(from), RECEIVE_W(to))
    case Collective::reduce: CALL(Reduce, reduce, in, out, terms[0], type, MPI_SUM, root)
    case Collective::allreduce: CALL(Allreduce, allreduce, in, out, terms[0], type, MPI_SUM)
    case Collective::reduce_scatter: CALL(Reduce_scatter, reduce_scatter, in, out, terms, type, MPI_SUM)
    case Collective::reduce_scatter_block: CALL(Reduce_scatter_block, reduce_scatter_block, in, out, terms[0], type, MPI_SUM)
    case Collective::scan: CALL(Scan, scan, in, out, terms[0], type, MPI_SUM)
    case Collective::exscan: CALL(Exscan, exscan, in, out, terms[0], type, MPI_SUM)
    case Collective::neighbor_allgather: CALL(Neighbor_allgather, neighbor_allgather, SEND, RECEIVE)
    case Collective::neighbor_allgatherv: CALL(Neighbor_allgatherv, neighbor_allgatherv, SEND, RECEIVE_V)
    case Collective::neighbor_alltoall: CALL(Neighbor_alltoall, neighbor_alltoall, SEND, RECEIVE)
    case Collective::neighbor_alltoallv: CALL(Neighbor_alltoallv, neighbor_alltoallv, SEND_V, RECEIVE_V)
    case Collective::neighbor_alltoallw: CALL(Neighbor_alltoallw, neighbor_alltoallw, SEND_W(wide_from), RECEIVE_W(wide_to))
  }
  // clang-format on
  return FORMS(MPI_Barrier, MPI_Ibarrier, PERSISTENT(Barrier), comm);
}

MPI_Request MpiCase::call(MPI_Comm comm, Mode mode) {
  MPI_Request request = MPI_REQUEST_NULL;
  auto form = &MpiCase::dispatch<int, int>;
#if MPI_VERSION >= 4
  if (large_counts_) form = &MpiCase::dispatch<MPI_Count, MPI_Aint>;
#endif
  const int result = (this->*form)(comm, mode, &request);
  CHECK(result == MPI_SUCCESS);
  send_.spoil();
  receive_.spoil();
  return request;
}

}  // namespace sidelane::test
