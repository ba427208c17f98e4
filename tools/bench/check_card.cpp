#include <array>

#include "api/native_call.hpp"
#include "bench/tasks.hpp"

namespace sidelane::bench {

// Through the engine, since not every MPI library has persistent collectives.
std::string check_card(core::Context& context, const core::Bootstrap& job) {
  constexpr int rounds = 4;
  std::int64_t sum = 0;
  std::vector<std::int64_t> news(1 << 15);
  std::vector<std::int64_t> all(job.size());
  const std::array<Call, 4> calls{barrier(), bcast(news, 0), allgather(in_place, all),
                                  allreduce(in_place, std::span(&sum, 1), Op::sum)};
  int triggered = 0;
  for (const Call& call : calls) {
    core::Operation operation;
    const auto retire = [&](core::Operation* done) { context.engine().retire(*done); };
    const std::unique_ptr<core::Operation, decltype(retire)> retired(&operation, retire);
    core::describe_native(call, context.world(), operation);
    operation.persistent = true;
    core::Sequence starts = context.world().sequence().branch();
    const core::Collective collective = operation.shape.collective;
    for (std::int64_t round = 1; round <= rounds; ++round) {
      sum = round;
      std::ranges::fill(news, job.rank() == 0 ? round : 0);
      all[job.rank()] = round;
      operation.take(starts.next());
      context.post(operation, core::ProgressDriver::Caller::waits);
      context.engine().wait([&] { return !operation.pending(); }, {});
      job.run_or_fail_all([&] {
        if (operation.error) throw Error(*operation.error);
        const auto is_new = [&](std::int64_t value) { return value == round; };
        if ((collective == core::Collective::bcast && !std::ranges::all_of(news, is_new)) ||
            (collective == core::Collective::allgather && !std::ranges::all_of(all, is_new)) ||
            (collective == core::Collective::allreduce && sum != round * job.size()))
          core::fail(SIDELANE_INTERNAL, "a persistent {} gave rank {} a wrong result",
                     traits(collective).name, job.rank());
      });
      triggered += operation.is_triggered ? 1 : 0;
    }
  }
  return fmt::format("; the card ran {} of {} starts", triggered, rounds * calls.size());
}

}  // namespace sidelane::bench
