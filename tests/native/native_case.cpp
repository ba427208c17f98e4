#include "native/native_case.hpp"

#include <algorithm>

namespace sidelane::test {

using core::Collective;

NativeCase::Placed::Placed(const std::vector<Values>& contents, bool scattered, core::Form form)
    : blocks(contents.size()) {
  for (std::size_t i = 0; i < contents.size(); ++i) {
    const std::size_t index = scattered ? contents.size() - 1 - i : i;
    const Values& block = contents[index];
    const bool as_halves = form == core::Form::w && index % 2 == 1;
    blocks[index] = {std::ssize(values), std::ssize(block) * (as_halves ? 2 : 1),
                     as_halves ? Type::int16 : Type::int32};
    values.insert(values.end(), block.begin(), block.end());
    if (scattered) values.push_back(-1);
  }
}

NativeCase::NativeCase(const Case& model, int rank) : NativeCase(model, rank, model.buffers(rank)) {}

NativeCase::NativeCase(const Case& model, int rank, const Case::Buffers& buffers)
    : model_(model),
      in_place_(model.is_in_place(rank)),
      send_(buffers.send, model.kind().lists(model.kind().send), model.kind().form),
      receive_(buffers.before, model.kind().lists(model.kind().receive), model.kind().form),
      before_(receive_.values),
      after_(Placed(buffers.after, model.kind().lists(model.kind().receive), model.kind().form).values) {}

bool NativeCase::is_right() const {
  return std::equal(after_.begin(), after_.end(), receive_.values.begin());
}

Call NativeCase::call() {
  const bool scatters = model_.kind().pattern == core::Pattern::scatter;
  const Input in = in_place_ && !scatters ? Input(in_place) : Input(send_.values);
  const Output out = in_place_ && scatters ? Output(in_place) : Output(receive_.values);
  const Blocks sent = send_.blocks;
  const Blocks received = receive_.blocks;
  const int root = model_.root;
  switch (model_.collective) {
    case Collective::barrier: break;
    case Collective::bcast: return bcast(out, root);
    case Collective::gather: return gather(in, out, root);
    case Collective::gatherv: return gatherv(in, out, received, root);
    case Collective::scatter: return scatter(in, out, root);
    case Collective::scatterv: return scatterv(in, sent, out, root);
    case Collective::allgather: return allgather(in, out);
    case Collective::allgatherv: return allgatherv(in, out, received);
    case Collective::alltoall: return alltoall(in, out);
    case Collective::alltoallv: return alltoallv(in, sent, out, received);
    case Collective::alltoallw: return alltoallw(in, sent, out, received);
    case Collective::reduce: return reduce(in, out, Op::sum, root);
    case Collective::allreduce: return allreduce(in, out, Op::sum);
    case Collective::reduce_scatter: return reduce_scatter(in, in_place_ ? received : sent, out, Op::sum);
    case Collective::reduce_scatter_block: return reduce_scatter_block(in, out, Op::sum);
    case Collective::scan: return scan(in, out, Op::sum);
    case Collective::exscan: return exscan(in, out, Op::sum);
    case Collective::neighbor_allgather: return neighbor_allgather(in, out);
    case Collective::neighbor_allgatherv: return neighbor_allgatherv(in, out, received);
    case Collective::neighbor_alltoall: return neighbor_alltoall(in, out);
    case Collective::neighbor_alltoallv: return neighbor_alltoallv(in, sent, out, received);
    case Collective::neighbor_alltoallw: return neighbor_alltoallw(in, sent, out, received);
  }
  return barrier();
}

}  // namespace sidelane::test
