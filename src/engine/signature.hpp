// What all ranks of a call must agree on. Every message carries it, so that disagreement is an error and not
// a wrong byte.
#pragma once

#include <sidelane/types.hpp>

#include <string>

#include "schedule/shape.hpp"

namespace sidelane::core {

struct Signature {
  enum Flag : std::uint8_t { swaps_in_place = 1, accepts_less = 2 };

  // `type` and `op` count only in reductions.
  static Signature of(const Shape& shape, Type type, Op op);

  [[nodiscard]] std::string text() const;

  // Without what may differ by rank: the room for a message, and whether integers have a sign.
  [[nodiscard]] Signature common_part() const {
    Signature common = *this;
    if ((flags & accepts_less) != 0) common.bytes = bytes > 0 ? 1 : 0;
    if (type >= SIDELANE_UINT8 && type <= SIDELANE_UINT64) common.type -= SIDELANE_UINT8 - SIDELANE_INT8;
    return common;
  }
  [[nodiscard]] bool agrees_with(const Signature& other) const {
    return common_part() == other.common_part();
  }
  [[nodiscard]] bool fits(std::uint64_t sent, std::uint64_t room) const {
    return (flags & accepts_less) != 0 ? sent <= room : sent == room;
  }
  friend bool operator==(const Signature&, const Signature&) = default;

  std::uint64_t bytes = 0;
  std::int32_t root = 0;
  Collective collective{};
  std::uint8_t op = 0;
  std::uint8_t type = 0;
  std::uint8_t flags = 0;
};

// The two ways in which ranks can disagree.
Error unlike_calls(int rank, const Signature& call, int other_rank, const Signature& other_call);
Error unlike_sizes(const Signature& call, int sender, std::uint64_t sent, int receiver,
                   std::uint64_t expected);

}  // namespace sidelane::core
