// Every algorithm over a network that misbehaves.
#include <gtest/gtest.h>

#include "algorithms/catalogue.hpp"
#include "base/error.hpp"
#include "support/faulty_net.hpp"

namespace sidelane::test {
namespace {

using Fault = FaultyJob::Fault;

void for_every_algorithm(int ranks, const std::function<void(const Case&, const FaultyJob::Rules&)>& body) {
  std::uint64_t seed = 0;
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    for (const core::Algorithm* algorithm : algorithms_for(collective)) {
      ++seed;
      const Case model{collective, ranks, static_cast<int>(seed % ranks), seed % 3 == 0, 200,
                       1,          seed,  random_graph(ranks, seed)};
      SCOPED_TRACE(fmt::format("{} by {}", model.text(), algorithm->name));
      body(model, {{.collective = collective, .algorithm = algorithm}});
    }
  }
}

TEST(FaultyNetwork, DelaysReorderingAndRetriesChangeNoResult) {
  for (const int ranks : {2, 5, 8}) {
    for_every_algorithm(ranks, [](const Case& model, const FaultyJob::Rules& rules) {
      for (std::uint64_t seed = 0; seed < 6; ++seed) {
        // With no budget, or one for a few frames, all or some messages go by rendezvous.
        const FaultyJob::Plan plan{
            .seed = seed,
            .eager_budget =
                std::array{core::MiB, core::MiB, 8 * core::KiB, 0 * core::KiB, core::MiB, 0 * core::KiB}.at(
                    seed),
            .is_on_dpus = seed >= 4};
        for (const FaultyJob::Outcome& outcome : FaultyJob(model, rules, plan).run())
          ASSERT_TRUE(outcome.has_ended && !outcome.error && outcome.is_right) << "seed " << seed;
      }
    });
  }
}

class EachStep : public testing::TestWithParam<std::tuple<Fault, bool>> {};

TEST_P(EachStep, EndsInTheRightResultOrAnError) {
  FaultyJob::Plan plan{.is_on_dpus = std::get<bool>(GetParam())};
  const Fault fault = std::get<Fault>(GetParam());
  int errors = 0;
  for_every_algorithm(3, [&](const Case& model, const FaultyJob::Rules& rules) {
    plan.seed = model.seed;
    plan.fault = Fault::none;
    FaultyJob sound(model, rules, plan);
    sound.run();
    const int step = plan.is_on_dpus ? 5 : 1;  // there a run takes several times as long
    for (int event = static_cast<int>(model.seed % step); event < sound.events(); event += step) {
      plan.fault = fault;
      plan.at_event = event;
      for (const FaultyJob::Outcome& outcome : FaultyJob(model, rules, plan).run()) {
        ASSERT_TRUE(outcome.has_ended) << "at event " << event;
        ASSERT_TRUE(outcome.error || outcome.is_right) << "at event " << event;
        ASSERT_FALSE(outcome.was_touched_afterwards) << "at event " << event;
        ASSERT_FALSE(outcome.error && outcome.error->status() == SIDELANE_TIMED_OUT)
            << "at event " << event << ": " << outcome.error->what();
        errors += outcome.error ? 1 : 0;
      }
    }
  });
  // Memory that cannot be registered is staged or streamed.
  EXPECT_EQ(errors == 0, fault == Fault::no_registration) << errors;
}

INSTANTIATE_TEST_SUITE_P(FaultyNetwork, EachStep,
                         testing::Combine(testing::Values(Fault::broken_link, Fault::cut_link,
                                                          Fault::no_registration, Fault::cancellation,
                                                          Fault::no_memory),
                                          testing::Values(false)));
INSTANTIATE_TEST_SUITE_P(FaultyNetworkOfDpus, EachStep,
                         testing::Combine(testing::Values(Fault::broken_link, Fault::cut_link,
                                                          Fault::cancellation),
                                          testing::Values(true)));

TEST(FaultyNetwork, WriteSignalsAreRandomInEveryBit) {
  std::vector<std::uint32_t> signals;
  const auto note = [&](FaultyJob::Frame& frame) {
    const auto reply = core::decode<core::Reply>(frame.bytes);
    if (reply.kind == core::FrameKind::clear_to_send)
      signals.push_back(static_cast<std::uint32_t>(reply.signal));
  };
  const Case model{core::Collective::alltoall, 2, 0, false, 8000, 1, 1, random_graph(2, 1)};
  FaultyJob(model, {}, {.tamper = note}).run();
  const std::vector first = std::exchange(signals, {});
  FaultyJob(model, {}, {.tamper = note}).run();
  ASSERT_GT(first.size(), 100);
  EXPECT_NE(first, signals);
  for (int bit = 0; bit < 32; ++bit) {
    const auto ones =
        std::count_if(first.begin(), first.end(), [&](auto signal) { return signal >> bit & 1; });
    EXPECT_TRUE(ones > 10 && ones < std::ssize(first) - 10) << "bit " << bit;
  }
}

}  // namespace
}  // namespace sidelane::test
