#include "schedule/shape.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {

Partition Partition::even(std::uint64_t bytes, std::uint32_t element, int count) {
  const std::uint64_t elements = bytes / element;
  const auto blocks = static_cast<std::uint64_t>(count);
  Partition partition;
  if (elements % blocks == 0) partition.assign(count, elements / blocks * element);
  for (std::uint64_t i = partition.count(); i < blocks; ++i)
    partition.append((elements / blocks + (i < elements % blocks ? 1 : 0)) * element);
  return partition;
}

std::uint64_t Shape::agreed_bytes() const {
  const CollectiveTraits& kind = traits(collective);
  if (!kind.has_agreed_size()) return 0;
  if (kind.form == Form::regular) return send.count() > 0 ? send.bytes(0) : receive.bytes(0);
  const Partition& blocks = kind.pattern == Pattern::allgather ? receive : send;
  const std::uint64_t count = std::max(blocks.count(), 1);
  return (blocks.total() + count - 1) / count;
}

Range Shape::input(int rank, int block) const {
  const Pattern pattern = traits(collective).pattern;
  if (in_place && (pattern == Pattern::gather || pattern == Pattern::allgather)) return output(rank);
  const bool in_receive_buffer = in_place && pattern != Pattern::scatter;
  return {in_receive_buffer ? Space::receive : Space::send, send.offset(block), send.bytes(block)};
}

std::uint64_t Shape::stream_bytes(Space space) const {
  const bool sending = space == Space::send;
  if (!in_place) return sending ? send.total() : receive.total();
  if (traits(collective).pattern == Pattern::scatter) return sending ? send.total() : 0;
  return sending ? 0 : std::max(send.total(), receive.total());
}

void complete_shape(Shape& shape, const Topology& team, std::string_view send_name,
                    std::string_view receive_name) {
  const CollectiveTraits& kind = traits(shape.collective);
  const auto own_block = [&](const Partition& blocks, Parts parts) {
    return blocks.bytes(parts >= Parts::per_rank ? team.rank : 0);
  };
  if (shape.in_place && kind.pattern != Pattern::scatter && kind.pattern != Pattern::reduce_scatter) {
    if (kind.send == Parts::one) {
      shape.send.assign(1, own_block(shape.receive, kind.receive));
    } else {
      shape.send = shape.receive;
    }
  }
  if (kind.on_neighbors() || shape.send.count() == 0 || shape.receive.count() == 0) return;
  const std::uint64_t sent = own_block(shape.send, kind.send);
  const std::uint64_t received = own_block(shape.receive, kind.receive);
  if (shape.accepts_less ? sent > received : sent != received) {
    reject("{} gives this rank's own block {} bytes, but {} gives it {}", send_name, sent, receive_name,
           received);
  }
}

}  // namespace sidelane::core
