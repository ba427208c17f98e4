#include "client/context.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "engine/thread_placement.hpp"

namespace sidelane::core {
namespace {

std::vector<Peer> everyone(int size) {
  std::vector<Peer> peers(size);
  for (int rank = 0; rank < size; ++rank) peers[rank] = Peer{rank};
  return peers;
}

}  // namespace

Configuration agree_on_settings(const Bootstrap& bootstrap) {
  Settings settings;
  std::vector<TuningRule> rules;
  std::string table;
  bootstrap.together([&] {
    settings = Settings::from_environment();
    rules = parse_overrides(settings.algorithms);
    if (bootstrap.rank() != 0 || settings.tuning.empty()) return;
    table = format_tuning_table(parse_tuning_table(read_tuning_file(settings.tuning), settings.tuning));
  });
  // The lowest rank that has seen a name speaks for all.
  const std::vector<std::size_t> counts = bootstrap.gather(settings.unknown.size());
  if (std::all_of(counts.begin(), counts.begin() + bootstrap.rank(),
                  [](std::size_t count) { return count == 0; })) {
    for (const std::string& message : settings.unknown) say(message);
  }
  bootstrap.require_alike({"version " SIDELANE_VERSION});
  bootstrap.require_alike(settings.shared);
  table = bootstrap.gather_text(table)[0];
  if (!table.empty()) {
    for (const TuningRule& rule : parse_tuning_table(table, "rank 0's table")) rules.push_back(rule);
  }
  return {settings, Selection(rules)};
}

Context::Context(const Bootstrap& bootstrap, const Configuration& settings)
    : engine_(std::make_unique<ThreadPlacement>(bootstrap, settings, settings.selection)),
      world_(Sequence(), everyone(bootstrap.size()), bootstrap.rank(), engine_->host_of()) {}

void Context::post(Operation& operation, Placement::Caller caller, Operation* after) {
  operation.error.reset();
  operation.after = after;
  operation.awaited.store(caller == Placement::Caller::waits, std::memory_order_relaxed);
  std::fill(operation.block_steps.begin(), operation.block_steps.end(), 1);
  operation.in_flight.store(true, std::memory_order_relaxed);  // posting publishes it
  engine_->post(operation, caller);
}

void complete_shape(Shape& shape, const Topology& team, std::string_view send_name,
                    std::string_view receive_name) {
  const CollectiveTraits& kind = traits(shape.collective);
  const auto own_block = [&](const Partition& blocks, Parts parts) {
    return blocks.bytes(parts >= Parts::per_rank ? team.rank : 0);
  };
  if (shape.in_place && kind.pattern != Pattern::scatter && kind.pattern != Pattern::reduce_scatter) {
    if (kind.send == Parts::one) {
      shape.send.assign(1, own_block(shape.receive, kind.receive));
    } else {
      shape.send = shape.receive;
    }
  }
  if (kind.on_neighbors() || shape.send.count() == 0 || shape.receive.count() == 0) return;
  const std::uint64_t sent = own_block(shape.send, kind.send);
  const std::uint64_t received = own_block(shape.receive, kind.receive);
  if (sent != received) {
    reject("{} gives this rank's own block {} bytes, but {} gives it {}", send_name, sent, receive_name,
           received);
  }
}

}  // namespace sidelane::core
