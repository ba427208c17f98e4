// The frames that engines exchange. Those from one peer arrive in the order in which it sent them.
//
// A small message goes as `eager` frames at once, if the sender has credit for them. Any other starts with a
// `request_to_send`, which the receiver answers once it has posted: by fetching the bytes itself, by asking
// for a `stream` of `data` frames, or with a `clear_to_send` for each write. Its last answer to any request
// is `done`, `stream` or `refuse`. A stream may be given a limit, which each `window` raises.
#pragma once

#include <bit>
#include <cstring>

#include "transport/transport.hpp"

namespace sidelane::core {

static_assert(std::endian::native == std::endian::little, "frames are sent as they lie in memory");

// Names a group of messages, such as those of one collective. It is the same on all ranks of the group.
enum class ContextId : std::uint64_t {};

// What the ranks of a context must agree on. The message layer only carries it.
using SignatureBytes = std::array<std::uint64_t, 2>;

enum class FrameKind : std::uint8_t {
  // These start with an Envelope. The last two are the user's own.
  eager,
  request_to_send,
  data,
  abort,
  query,
  answer,
  // These are a Reply.
  clear_to_send,
  stream,
  done,
  refuse,
  window,
  credit,
};

// With a ring's word and 8 bytes of data it fills one cache line.
struct Envelope {
  FrameKind kind : 8 {};
  std::int32_t from : 24 {};  // a rank of the context
  std::uint32_t tag = 0;
  ContextId context{};
  SignatureBytes signature{};
  std::uint64_t length = 0;  // of the whole message
  std::uint64_t offset = 0;  // of this frame's data; in an abort, which carries text, the status
};
static_assert(sizeof(Envelope) == 48);

struct RequestToSend {
  enum class Source : std::uint16_t { direct, staged, frames_only };

  Token sender{};
  Source source{};
  std::uint8_t is_awaited = 0;
  std::uint8_t lacks_credit = 0;  // it would have been eager otherwise
  RemoteMemory memory;            // for a receiver that fetches
};

struct Reply {
  FrameKind kind{};
  std::array<std::uint8_t, 7> unused{};
  Token sender{};
  Token signal{};
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // for a stream, the offset that it must not pass; zero for none
  RemoteMemory target{};
};

template <class T>
T decode(std::span<const std::byte> frame) {
  T value{};
  if (!frame.empty())
    std::memcpy(static_cast<void*>(&value), frame.data(), std::min(frame.size(), sizeof value));
  return value;
}

template <class T>
std::span<const std::byte> encode(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace sidelane::core
