#include "schedule/shape.hpp"

namespace sidelane::core {

std::uint64_t Shape::agreed_bytes() const {
  const CollectiveTraits& kind = traits(collective);
  if (!kind.has_agreed_size()) return 0;
  if (kind.form == Form::regular) return send.count() > 0 ? send.bytes(0) : receive.bytes(0);
  const Partition& blocks = kind.pattern == Pattern::allgather ? receive : send;
  return blocks.total() / static_cast<std::uint64_t>(blocks.count());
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

}  // namespace sidelane::core
