// Between the control messages' fields, any of which may be absent, and the core's types.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "remote/protocol/messages.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

using MessageBuilder = flatbuffers::FlatBufferBuilder;
template <class T>
using Built = flatbuffers::Offset<T>;

inline std::string text_of(const flatbuffers::String* text) { return text == nullptr ? "" : text->str(); }

inline std::span<const std::byte> bytes_of(const flatbuffers::Vector<std::uint8_t>* bytes) {
  return bytes == nullptr ? std::span<const std::byte>()
                          : std::as_bytes(std::span(bytes->data(), bytes->size()));
}

// A copy, since the verifier does not check the alignment of a vector's elements.
template <class T>
auto list_of(const flatbuffers::Vector<T>* list) {
  std::vector<std::remove_const_t<std::remove_pointer_t<T>>> values(list == nullptr ? 0 : list->size());
  if (!values.empty())
    std::memcpy(static_cast<void*>(values.data()), list->Data(), values.size() * sizeof values[0]);
  return values;
}

inline auto build_bytes(MessageBuilder& builder, std::span<const std::byte> bytes) {
  return builder.CreateVector(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
}

// `fill` is given room for the bytes.
inline auto build_bytes(MessageBuilder& builder, std::size_t bytes, const auto& fill) {
  std::uint8_t* room = nullptr;
  const auto built = builder.CreateUninitializedVector(bytes, &room);
  fill(std::as_writable_bytes(std::span(room, bytes)));
  return built;
}

inline Built<control::Fault> build_fault(MessageBuilder& builder, const std::optional<Error>& error) {
  return error ? control::CreateFaultDirect(builder, error->status(), error->what()) : 0;
}

inline std::optional<Error> error_of(const control::Fault* fault) {
  if (fault == nullptr) return std::nullopt;
  const bool is_known = fault->status() > SIDELANE_PENDING && fault->status() <= SIDELANE_TIMED_OUT;
  return Error(is_known ? static_cast<sidelane_status>(fault->status()) : SIDELANE_INTERNAL,
               printable(text_of(fault->text())));
}

inline control::Run run_of(std::uint64_t bytes, const RemoteMemory& place) {
  return {bytes, place.address, flatbuffers::span<const std::uint64_t, 4>(place.key)};
}

inline RemoteMemory place_of(const control::Run& run) {
  RemoteMemory place{run.address()};
  std::copy_n(run.key()->data(), place.key.size(), place.key.begin());
  return place;
}

// Throws the other side's fault, or that this is not what was due.
template <class T>
const T& expect(const control::Message& message) {
  if (const auto error = error_of(message.body_as_Fault())) throw Error(*error);
  if (message.body_type() != control::BodyTraits<T>::enum_value || message.body() == nullptr)
    reject("a control message came out of turn");
  return *static_cast<const T*>(message.body());
}

}  // namespace sidelane::core
