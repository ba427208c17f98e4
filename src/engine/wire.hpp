// The frames that engines exchange.
//
// A small message goes as `data` frames at once. A large one starts with an `offer`, which the receiver
// answers once it has posted: by fetching the bytes itself, by asking for a `stream` of data frames, or with
// a `grant` for each write. Its last word on any offer is `done`, `stream` or `refuse`, so a sender knows
// when its buffer is free. An operation that has gone quiet sends a `query`, which gets an `answer`.
#pragma once

#include <sidelane/types.hpp>

#include <bit>
#include <cstring>
#include <string>

#include "base/hash.hpp"
#include "schedule/collective.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

static_assert(std::endian::native == std::endian::little, "frames are sent as they lie in memory");

// The same on all ranks of a collective, and different for each collective of a job.
enum class OperationId : std::uint64_t {};

// A call's place in the series of a team or of a persistent request. Ids of different series collide only by
// chance: for two operations in flight at once, 2^-64.
struct SequenceNumber {
  std::uint64_t series = 0;
  std::uint64_t number = 0;

  [[nodiscard]] OperationId id() const { return OperationId{hash_pair(series, number)}; }
};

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

enum class FrameKind : std::uint8_t { data, offer, abort, query, answer, grant, stream, done, refuse };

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

struct RequestToSend {
  enum class Source : std::uint16_t { direct, staged, frames_only };

  Token sender{};
  Source source{};
  std::uint16_t is_awaited = 0;
  RemoteMemory memory;  // for a receiver that fetches
};

// Its envelope's length is all that the asker expects from the asked in this operation.
struct Query {
  // A check goes to the peers that are waited for, and an inquiry to the whole team, as does word of its
  // report.
  enum class Purpose : std::uint64_t { check, inquiry, reported };

  Purpose purpose{};
  SequenceNumber sequence;
};

struct Answer {
  // `passed`: it has started later calls of the series, and does not recall this one.
  enum class State : std::uint16_t { silent, absent, passed, waiting, finished };

  State state{};
  std::uint16_t is_reported = 0;
  std::int32_t rank = 0;  // of the team
  std::uint32_t operation_quiet_ms = 0;
  std::uint32_t engine_quiet_ms = 0;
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

// The two ways in which ranks can disagree.
Error unlike_calls(int rank, const Signature& call, int other_rank, const Signature& other_call);
Error unlike_sizes(const Signature& call, int sender, std::uint64_t sent, int receiver,
                   std::uint64_t expected);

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
