#include "engine/signature.hpp"

#include "base/error.hpp"
#include "datatype/types.hpp"

namespace sidelane::core {

Signature Signature::of(const Shape& shape, Type type, Op op) {
  const CollectiveTraits& kind = traits(shape.collective);
  if (kind.is_message()) return {.collective = message_send};  // the frames tell its size
  Signature signature{.bytes = shape.agreed_bytes(), .root = shape.root, .collective = shape.collective};
  // These know the exact total, of which the agreed size is only a mean.
  if (kind.form == Form::v && kind.pattern == Pattern::allgather) signature.bytes = shape.receive.total();
  if (kind.form == Form::v && kind.pattern == Pattern::reduce_scatter) signature.bytes = shape.send.total();
  // A root may send itself nothing.
  if (shape.collective == Collective::gather && shape.receive.count() > 0)
    signature.bytes = shape.receive.bytes(0);
  if (kind.reduces()) {
    signature.op = static_cast<std::uint8_t>(op);
    signature.type = static_cast<std::uint8_t>(type);
  }
  if (kind.pattern == Pattern::alltoall && shape.in_place) signature.flags |= swaps_in_place;
  if (shape.accepts_less) signature.flags |= accepts_less;
  return signature;
}

std::string Signature::text() const {
  if (static_cast<std::size_t>(collective) >= call_count || op >= op_count || type >= type_traits.size()) {
    return "an unknown call";
  }
  const CollectiveTraits& kind = traits(collective);
  if (kind.is_message()) return "a message";
  std::string text(kind.name);
  if ((flags & swaps_in_place) != 0) text += " in place";
  if (kind.has_agreed_size()) text += fmt::format(" of {} bytes", bytes);
  if (kind.reduces()) text += fmt::format(", {} on {}", name(Op{op}), type_traits[type].name);
  if (kind.rooted()) text += fmt::format(", root {}", root);
  return text;
}

Error unlike_calls(int rank, const Signature& call, int other_rank, const Signature& other_call) {
  return {SIDELANE_MISMATCH, fmt::format("rank {} calls {}, but rank {} calls {}", rank, call.text(),
                                         other_rank, other_call.text())};
}

Error unlike_sizes(const Signature& call, int sender, std::uint64_t sent, int receiver,
                   std::uint64_t expected) {
  return {SIDELANE_MISMATCH, fmt::format("in {}, rank {} sends {} bytes where rank {} receives {}",
                                         call.text(), sender, sent, receiver, expected)};
}

}  // namespace sidelane::core
