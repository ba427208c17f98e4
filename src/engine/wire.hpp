// The frames that engines exchange.
//
// A small message goes as `data` frames at once. A large one starts with an `offer`, which the receiver
// answers once it has posted: by fetching the bytes itself, by asking for a `stream` of data frames, or with
// a `grant` for each write. Its last word on any offer is `done`, `stream` or `refuse`, so a sender knows
// when its buffer is free.
#pragma once

#include <bit>
#include <cstring>
#include <string>

#include "schedule/collective.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

static_assert(std::endian::native == std::endian::little, "frames are sent as they lie in memory");

// The same on all ranks of a collective, and different for each collective of a job.
enum class OperationId : std::uint64_t {};

// What all ranks must agree on. Every message carries it, so that disagreement is an error and not a wrong
// byte.
struct Signature {
  std::uint64_t bytes = 0;
  std::int32_t root = 0;
  Collective collective{};
  std::uint8_t op = 0;
  std::uint8_t type = 0;
  std::uint8_t swaps_in_place = 0;

  [[nodiscard]] std::string text() const;
  friend bool operator==(const Signature&, const Signature&) = default;
};

enum class FrameKind : std::uint8_t { data, offer, abort, grant, stream, done, refuse };

// Heads the frames that are matched to a step. With a ring's word and 8 bytes of data it fills one cache
// line.
struct Envelope {
  FrameKind kind : 8 {};
  std::int32_t from : 24 {};  // a rank of the team
  std::uint32_t message = 0;
  OperationId operation{};
  Signature signature;
  std::uint64_t length = 0;  // of the whole message
  std::uint64_t offset = 0;  // of this frame's data; in an abort, which carries text, the status
};
static_assert(sizeof(Envelope) == 48);

struct Offer {
  enum class Source : std::uint16_t { direct, staged, frames_only };

  Token sender{};
  Source source{};
  std::uint16_t is_awaited = 0;
  RemoteMemory memory;  // for a receiver that fetches
};

struct Reply {
  FrameKind kind{};
  std::array<std::uint8_t, 7> unused{};
  Token sender{};
  Token signal{};
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  RemoteMemory target{};
};

template <class T>
T decode(std::span<const std::byte> frame) {
  T value{};
  std::memcpy(static_cast<void*>(&value), frame.data(), std::min(frame.size(), sizeof value));
  return value;
}

template <class T>
std::span<const std::byte> encode(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace sidelane::core
