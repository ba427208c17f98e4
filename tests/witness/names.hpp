// Tells MPI's collective functions and Sidelane's layers by their names.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace witness {

// As the report spells them.
inline constexpr auto kinds = std::to_array<std::string_view>({"barrier",
                                                               "bcast",
                                                               "gather",
                                                               "gatherv",
                                                               "scatter",
                                                               "scatterv",
                                                               "allgather",
                                                               "allgatherv",
                                                               "alltoall",
                                                               "alltoallv",
                                                               "alltoallw",
                                                               "reduce",
                                                               "allreduce",
                                                               "reduce_scatter",
                                                               "reduce_scatter_block",
                                                               "scan",
                                                               "exscan",
                                                               "neighbor_allgather",
                                                               "neighbor_allgatherv",
                                                               "neighbor_alltoall",
                                                               "neighbor_alltoallv",
                                                               "neighbor_alltoallw"});

struct Form {
  std::string_view prefix;
  std::string_view suffix;
};

inline constexpr auto forms = std::to_array<Form>({{"MPI_", ""},
                                                   {"MPI_", "_c"},
                                                   {"MPI_I", ""},
                                                   {"MPI_I", "_c"},
                                                   {"MPI_", "_init"},
                                                   {"MPI_", "_init_c"},
                                                   {"MPIX_", "_init"}});

inline bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (text.size() < prefix.size() || !std::equal(prefix.begin(), prefix.end(), text.begin())) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// MPI writes a kind with a capital, except after the I of a nonblocking form.
inline bool take_kind(std::string_view& text, std::string_view kind) {
  if (text.empty() || (text[0] != kind[0] && text[0] != kind[0] - 'a' + 'A')) return false;
  text.remove_prefix(1);
  kind.remove_prefix(1);
  return take_prefix(text, kind);
}

// An index into `kinds`.
inline std::optional<std::size_t> kind_of(std::string_view name) {
  if (!name.starts_with("MPI")) return std::nullopt;
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    for (const Form& form : forms) {
      std::string_view rest = name;
      if (take_prefix(rest, form.prefix) && take_kind(rest, kinds[kind]) && rest == form.suffix) return kind;
    }
  }
  return std::nullopt;
}

inline std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

inline bool is_layer(std::string_view path) {
  std::string_view name = file_name(path);
  return take_prefix(name, "libsidelane-") && !name.starts_with("compat");
}

}  // namespace witness
