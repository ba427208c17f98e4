// Every algorithm over a network that misbehaves.
#include <gtest/gtest.h>

#include "algorithms/catalogue.hpp"
#include "base/error.hpp"
#include "support/faulty_net.hpp"

namespace sidelane::test {
namespace {

using Fault = FaultyJob::Fault;

void for_every_algorithm(int ranks, const std::function<void(const Case&, const core::Selection&)>& body) {
  std::uint64_t seed = 0;
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    for (const core::Algorithm* algorithm : algorithms_for(collective)) {
      ++seed;
      const Case model{collective, ranks, static_cast<int>(seed % ranks), seed % 3 == 0, 200,
                       1,          seed,  random_graph(ranks, seed)};
      SCOPED_TRACE(fmt::format("{} by {}", model.text(), algorithm->name));
      body(model, core::Selection({{.collective = collective, .algorithm = algorithm}}));
    }
  }
}

TEST(FaultyNetwork, DelaysReorderingAndRetriesChangeNoResult) {
  for (const int ranks : {2, 5, 8}) {
    for_every_algorithm(ranks, [](const Case& model, const core::Selection& selection) {
      for (std::uint64_t seed = 0; seed < 4; ++seed) {
        // With no budget, or one for a few frames, all or some messages go by rendezvous.
        const FaultyJob::Plan plan{
            .seed = seed,
            .eager_budget = std::array{core::MiB, core::MiB, 8 * core::KiB, 0 * core::KiB}.at(seed)};
        for (const FaultyJob::Outcome& outcome : FaultyJob(model, selection, plan).run())
          ASSERT_TRUE(outcome.has_ended && !outcome.error && outcome.is_right) << "seed " << seed;
      }
    });
  }
}

class EachStep : public testing::TestWithParam<Fault> {};

TEST_P(EachStep, EndsInTheRightResultOrAnError) {
  int errors = 0;
  for_every_algorithm(3, [&](const Case& model, const core::Selection& selection) {
    FaultyJob sound(model, selection, {model.seed});
    sound.run();
    for (int event = 0; event < sound.events(); ++event) {
      for (const FaultyJob::Outcome& outcome :
           FaultyJob(model, selection, {model.seed, GetParam(), event}).run()) {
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
  EXPECT_EQ(errors == 0, GetParam() == Fault::no_registration) << errors;
}

INSTANTIATE_TEST_SUITE_P(FaultyNetwork, EachStep,
                         testing::Values(Fault::broken_link, Fault::cut_link, Fault::no_registration,
                                         Fault::cancellation, Fault::no_memory));

}  // namespace
}  // namespace sidelane::test
