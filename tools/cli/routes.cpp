// `sidelane info --routes`.
#include "base/error.hpp"
#include "base/host_resources.hpp"
#include "base/text.hpp"
#include "cli/engine_commands.hpp"
#include "config/configuration.hpp"
#include "routing/route_table.hpp"

namespace sidelane::cli {
namespace {

using namespace core;

constexpr std::string_view row_format = "{:<22}{:<13}{:<20}{:<33}{}\n";

std::string runner_of(const Route& route) {
  switch (route.runner) {
    case Runner::library:
      return fmt::format("library ({})", reason_names[static_cast<std::size_t>(route.reason)]);
    case Runner::shared_memory: return "shared memory";
    case Runner::hierarchical: return "hierarchical";
    case Runner::executor: break;
  }
  return fmt::format("executor ({})", route.algorithm->name);
}

std::string sizes_of(std::uint64_t least, std::uint64_t most) {
  if (most == Bounds::unlimited) return least == 0 ? "any" : fmt::format("from {}", least);
  return least == most ? std::to_string(most) : fmt::format("{} to {}", least, most);
}

// Rows that differ only in an algorithm that they do not use are printed as one.
void show_rows(Collective collective, std::string_view form, const std::vector<Route>& rows) {
  std::uint64_t least = 0;
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    const auto next = std::next(row);
    if (next != rows.end() && runner_of(*next) == runner_of(*row) && next->why == row->why) continue;
    fmt::print(row_format, traits(collective).name, form, sizes_of(least, row->up_to), runner_of(*row),
               row->why);
    least = row->up_to + 1;
  }
}

}  // namespace

void show_routes(const RoutesOptions& options) {
  if (options.hosts > options.ranks)
    reject("--hosts is {}, but there are only {} ranks", options.hosts, options.ranks);
  const Configuration settings = agree_on_settings(Bootstrap::alone());
  const bool has_rdma = has_rdma_link();
  const bool shares_memory = settings.transport == TransportChoice::automatic;
  const RouteTable table(
      {settings.rules, Client::mpi, settings.offload, has_rdma ? NetworkKind::rdma : NetworkKind::tcp,
       costs_of(!has_rdma), settings.engine == Placement::nic, !is_in_process(settings.engine)},
      {options.ranks, options.hosts,
       shares_memory ? sharing_of(options.ranks, options.hosts) : Sharing::none});

  fmt::print("Routes for {} rank{} on {} host{} like this one, {} RDMA\n\n", options.ranks,
             options.ranks > 1 ? "s" : "", options.hosts, options.hosts > 1 ? "s" : "",
             has_rdma ? "with" : "without");
  fmt::print(row_format, "collective", "form", "bytes", "runs on", "why");
  for (std::size_t i = 0; i < collective_count; ++i) {
    const auto collective = static_cast<Collective>(i);
    show_rows(collective, "blocking", table.rows(collective, CallForm::blocking));
    show_rows(collective, "nonblocking", table.rows(collective, CallForm::nonblocking));
    if (settings.engine == Placement::nic)
      show_rows(collective, "persistent", table.rows(collective, CallForm::persistent));
  }
}

}  // namespace sidelane::cli
