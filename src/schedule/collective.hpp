// The collectives, and the form of each one's arguments.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sidelane::core {

// In the order of sidelane_collective.
enum class Collective : std::uint8_t {
  barrier,
  bcast,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  alltoallw,
  reduce,
  allreduce,
  reduce_scatter,
  reduce_scatter_block,
  scan,
  exscan,
  neighbor_allgather,
  neighbor_allgatherv,
  neighbor_alltoall,
  neighbor_alltoallv,
  neighbor_alltoallw,
};
inline constexpr std::size_t collective_count = static_cast<std::size_t>(Collective::neighbor_alltoallw) + 1;

// The two ends of a single message are numbered after the collectives, and described in the same way.
inline constexpr Collective message_send{collective_count};
inline constexpr Collective message_receive{collective_count + 1};

// Collectives of one pattern move data alike, and differ only in whether all blocks have one size.
enum class Pattern : std::uint8_t {
  barrier,
  bcast,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce,
  allreduce,
  reduce_scatter,
  scan,
  exscan,
  neighbor_allgather,
  neighbor_alltoall,
  message,
};

// How many blocks a buffer holds.
enum class Parts : std::uint8_t { none, one, one_at_root, per_rank, per_rank_at_root, per_neighbor };

// Whether each block has its own count, or its own count and type.
enum class Form : std::uint8_t { regular, v, w };

struct CollectiveTraits {
  std::string_view name;
  Pattern pattern;
  Form form;
  Parts send;
  Parts receive;

  [[nodiscard]] constexpr bool rooted() const {
    return pattern == Pattern::bcast || pattern == Pattern::gather || pattern == Pattern::scatter ||
           pattern == Pattern::reduce;
  }
  [[nodiscard]] constexpr bool reduces() const {
    return pattern >= Pattern::reduce && pattern <= Pattern::exscan;
  }
  [[nodiscard]] constexpr bool is_message() const { return pattern == Pattern::message; }
  [[nodiscard]] constexpr bool on_neighbors() const { return receive == Parts::per_neighbor; }
  [[nodiscard]] constexpr bool arrives_by_block() const {
    return receive == Parts::per_rank || on_neighbors();
  }
  // Whether all ranks know one size for the call.
  [[nodiscard]] constexpr bool has_agreed_size() const {
    if (on_neighbors() || pattern == Pattern::barrier) return false;
    return form == Form::regular || pattern == Pattern::allgather || pattern == Pattern::reduce_scatter;
  }
  // Whether MPI libraries let a receiver have more room than is sent, as they do for a single message.
  [[nodiscard]] constexpr bool allows_spare_room() const {
    return (rooted() && !reduces()) || on_neighbors() ||
           (pattern == Pattern::alltoall && form != Form::regular);
  }
  // Whether a buffer of these parts lists its blocks one by one.
  [[nodiscard]] constexpr bool lists(Parts parts) const {
    return form != Form::regular && parts >= Parts::per_rank;
  }
};

// clang-format off
inline constexpr auto collective_traits = std::to_array<CollectiveTraits>({
  {"barrier",              Pattern::barrier,            Form::regular, Parts::none,             Parts::none},
  {"bcast",                Pattern::bcast,              Form::regular, Parts::none,             Parts::one},
  {"gather",               Pattern::gather,             Form::regular, Parts::one,              Parts::per_rank_at_root},
  {"gatherv",              Pattern::gather,             Form::v,       Parts::one,              Parts::per_rank_at_root},
  {"scatter",              Pattern::scatter,            Form::regular, Parts::per_rank_at_root, Parts::one},
  {"scatterv",             Pattern::scatter,            Form::v,       Parts::per_rank_at_root, Parts::one},
  {"allgather",            Pattern::allgather,          Form::regular, Parts::one,              Parts::per_rank},
  {"allgatherv",           Pattern::allgather,          Form::v,       Parts::one,              Parts::per_rank},
  {"alltoall",             Pattern::alltoall,           Form::regular, Parts::per_rank,         Parts::per_rank},
  {"alltoallv",            Pattern::alltoall,           Form::v,       Parts::per_rank,         Parts::per_rank},
  {"alltoallw",            Pattern::alltoall,           Form::w,       Parts::per_rank,         Parts::per_rank},
  {"reduce",               Pattern::reduce,             Form::regular, Parts::one,              Parts::one_at_root},
  {"allreduce",            Pattern::allreduce,          Form::regular, Parts::one,              Parts::one},
  {"reduce_scatter",       Pattern::reduce_scatter,     Form::v,       Parts::per_rank,         Parts::one},
  {"reduce_scatter_block", Pattern::reduce_scatter,     Form::regular, Parts::per_rank,         Parts::one},
  {"scan",                 Pattern::scan,               Form::regular, Parts::one,              Parts::one},
  {"exscan",               Pattern::exscan,             Form::regular, Parts::one,              Parts::one},
  {"neighbor_allgather",   Pattern::neighbor_allgather, Form::regular, Parts::one,              Parts::per_neighbor},
  {"neighbor_allgatherv",  Pattern::neighbor_allgather, Form::v,       Parts::one,              Parts::per_neighbor},
  {"neighbor_alltoall",    Pattern::neighbor_alltoall,  Form::regular, Parts::per_neighbor,     Parts::per_neighbor},
  {"neighbor_alltoallv",   Pattern::neighbor_alltoall,  Form::v,       Parts::per_neighbor,     Parts::per_neighbor},
  {"neighbor_alltoallw",   Pattern::neighbor_alltoall,  Form::w,       Parts::per_neighbor,     Parts::per_neighbor},
  {"send",                 Pattern::message,            Form::regular, Parts::one,              Parts::none},
  {"receive",              Pattern::message,            Form::regular, Parts::none,             Parts::one},
});
// clang-format on

inline constexpr std::size_t call_count = collective_traits.size();  // with the ends of a message

constexpr const CollectiveTraits& traits(Collective collective) {
  return collective_traits[static_cast<std::size_t>(collective)];
}

Collective parse_collective(std::string_view name);

}  // namespace sidelane::core
