// Descriptions of collectives and messages. Team::run, Team::post and Team::prepare carry them out.
#pragma once

#include <sidelane/types.hpp>

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <type_traits>

namespace sidelane {

namespace detail {

template <class T>
struct TypeOf;
template <Type type>
using Is = std::integral_constant<Type, type>;

template <class T>
requires std::is_integral_v<T>
struct TypeOf<T>
    : Is<Type{(std::is_signed_v<T> ? SIDELANE_INT8 : SIDELANE_UINT8) + std::countr_zero(sizeof(T))}> {
};
// clang-format off
template <> struct TypeOf<std::byte> : Is<Type::byte> {};
template <> struct TypeOf<bool> : Is<Type::boolean> {};
template <> struct TypeOf<float> : Is<Type::float32> {};
template <> struct TypeOf<double> : Is<Type::float64> {};
template <> struct TypeOf<long double> : Is<Type::long_double> {};
template <> struct TypeOf<std::complex<float>> : Is<Type::complex_float32> {};
template <> struct TypeOf<std::complex<double>> : Is<Type::complex_float64> {};
template <> struct TypeOf<std::complex<long double>> : Is<Type::complex_long_double> {};
template <> struct TypeOf<Located<std::int16_t>> : Is<Type::int16_int32> {};
template <> struct TypeOf<Located<std::int32_t>> : Is<Type::int32_int32> {};
template <> struct TypeOf<Located<std::int64_t>> : Is<Type::int64_int32> {};
template <> struct TypeOf<Located<float>> : Is<Type::float32_int32> {};
template <> struct TypeOf<Located<double>> : Is<Type::float64_int32> {};
template <> struct TypeOf<Located<long double>> : Is<Type::long_double_int32> {};
template <> struct TypeOf<Located<float, float>> : Is<Type::float32_float32> {};
template <> struct TypeOf<Located<double, double>> : Is<Type::float64_float64> {};
// clang-format on

// A temporary container would be gone while the engine still used it; a temporary span is fine.
template <class Range>
using SpanOf = decltype(std::span(std::declval<Range>()));
template <class Range>
concept Lasting =
    std::is_lvalue_reference_v<Range> || std::is_same_v<std::remove_cv_t<Range>, SpanOf<Range&>>;

}  // namespace detail

struct InPlace {};
inline constexpr InPlace in_place;

// One peer's part of a buffer in the v and w forms.
struct Block : sidelane_block {
  Block(std::int64_t first = 0, std::int64_t elements = 0, Type counted = Type::byte)
      : sidelane_block{first, elements, static_cast<sidelane_type>(counted)} {}
};
static_assert(sizeof(Block) == sizeof(sidelane_block));
using Blocks = std::span<const Block>;

// A whole buffer: a vector, array or span of a known element type, or a pointer with count and type.
template <class Void>
class View {
 public:
  View() = default;
  View(InPlace /*unused*/) : in_place_(true) {}
  View(Void* data, std::int64_t count, Type type)
      : buffer_{data, count, static_cast<sidelane_type>(type), nullptr, 0} {}
  template <detail::Lasting Range, class Element = typename detail::SpanOf<Range&>::value_type>
  View(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): a View is no range
      : View(std::data(range), std::ssize(range), detail::TypeOf<Element>::value) {}

  [[nodiscard]] bool is_in_place() const { return in_place_; }
  [[nodiscard]] sidelane_buffer divided(Blocks blocks) const {
    return {buffer_.data, buffer_.count, buffer_.type, blocks.data(), std::ssize(blocks)};
  }

 private:
  sidelane_buffer buffer_{};
  bool in_place_ = false;
};
using Input = View<const void>;
using Output = View<void>;
using Call = sidelane_call;
using Message = sidelane_message;

namespace detail {

inline Call call(sidelane_collective collective, Input send, Output receive, int root = 0, Op op = {},
                 Blocks sent = {}, Blocks received = {}) {
  const int in_place = send.is_in_place() || receive.is_in_place() ? 1 : 0;
  return {collective, send.divided(sent),          receive.divided(received), in_place,
          root,       static_cast<sidelane_op>(op)};
}

}  // namespace detail

inline Call barrier() { return detail::call(SIDELANE_BARRIER, {}, {}); }
inline Call bcast(Output data, int root) { return detail::call(SIDELANE_BCAST, {}, data, root); }
inline Call gather(Input send, Output receive, int root) {
  return detail::call(SIDELANE_GATHER, send, receive, root);
}
inline Call gatherv(Input send, Output receive, Blocks received, int root) {
  return detail::call(SIDELANE_GATHERV, send, receive, root, {}, {}, received);
}
inline Call scatter(Input send, Output receive, int root) {
  return detail::call(SIDELANE_SCATTER, send, receive, root);
}
inline Call scatterv(Input send, Blocks sent, Output receive, int root) {
  return detail::call(SIDELANE_SCATTERV, send, receive, root, {}, sent);
}
inline Call allgather(Input send, Output receive) { return detail::call(SIDELANE_ALLGATHER, send, receive); }
inline Call allgatherv(Input send, Output receive, Blocks received) {
  return detail::call(SIDELANE_ALLGATHERV, send, receive, 0, {}, {}, received);
}
inline Call alltoall(Input send, Output receive) { return detail::call(SIDELANE_ALLTOALL, send, receive); }
inline Call alltoallv(Input send, Blocks sent, Output receive, Blocks received) {
  return detail::call(SIDELANE_ALLTOALLV, send, receive, 0, {}, sent, received);
}
inline Call alltoallw(Input send, Blocks sent, Output receive, Blocks received) {
  return detail::call(SIDELANE_ALLTOALLW, send, receive, 0, {}, sent, received);
}
// An object, so that an unqualified call on vectors does not find std::reduce.
inline constexpr auto reduce = [](Input send, Output receive, Op op, int root) {
  return detail::call(SIDELANE_REDUCE, send, receive, root, op);
};
inline Call allreduce(Input send, Output receive, Op op) {
  return detail::call(SIDELANE_ALLREDUCE, send, receive, 0, op);
}
// `sent` gives every rank's part of the input, in place too.
inline Call reduce_scatter(Input send, Blocks sent, Output receive, Op op) {
  return detail::call(SIDELANE_REDUCE_SCATTER, send, receive, 0, op, sent);
}
inline Call reduce_scatter_block(Input send, Output receive, Op op) {
  return detail::call(SIDELANE_REDUCE_SCATTER_BLOCK, send, receive, 0, op);
}
inline Call scan(Input send, Output receive, Op op) {
  return detail::call(SIDELANE_SCAN, send, receive, 0, op);
}
inline Call exscan(Input send, Output receive, Op op) {
  return detail::call(SIDELANE_EXSCAN, send, receive, 0, op);
}
inline Call neighbor_allgather(Input send, Output receive) {
  return detail::call(SIDELANE_NEIGHBOR_ALLGATHER, send, receive);
}
inline Call neighbor_allgatherv(Input send, Output receive, Blocks received) {
  return detail::call(SIDELANE_NEIGHBOR_ALLGATHERV, send, receive, 0, {}, {}, received);
}
inline Call neighbor_alltoall(Input send, Output receive) {
  return detail::call(SIDELANE_NEIGHBOR_ALLTOALL, send, receive);
}
inline Call neighbor_alltoallv(Input send, Blocks sent, Output receive, Blocks received) {
  return detail::call(SIDELANE_NEIGHBOR_ALLTOALLV, send, receive, 0, {}, sent, received);
}
inline Call neighbor_alltoallw(Input send, Blocks sent, Output receive, Blocks received) {
  return detail::call(SIDELANE_NEIGHBOR_ALLTOALLW, send, receive, 0, {}, sent, received);
}

// With blocks, the message is those parts of the buffer.
inline Message send_to(Input data, int peer, std::int64_t tag = 0, Blocks blocks = {}) {
  return {SIDELANE_SEND, data.divided(blocks), peer, tag};
}
inline Message receive_from(Output data, int peer, std::int64_t tag = 0, Blocks blocks = {}) {
  return {SIDELANE_RECEIVE, data.divided(blocks), peer, tag};
}

}  // namespace sidelane
