// What failures leave behind, and an engine that fails itself.
#include <malloc.h>

#include <thread>

#include "api/native_call.hpp"
#include "engine/local_engine.hpp"
#include "engine/progress_driver.hpp"
#include "support/ranks.hpp"
#include "support/teams.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(CancelledOperations, LeaveNothingBehind) {
  std::ignore = mallinfo2();  // under a sanitizer the first call sets up glibc's heap, and must not race
  run_job({2}, [](Rank& rank, Context& context) {
    std::vector<int> values(100);
    std::array<std::size_t, 2> heap{};
    for (std::size_t& bytes : heap) {
      for (int i = 0; i < 10000; ++i) {
        const Event never = context.event();
        Request request =
            context.world().post(allreduce(in_place, values, Op::sum),
                                 rank.number == i % 2 ? never : static_cast<const Request&>(Request()));
        if (rank.number == i % 2) continue;
        EXPECT_THAT(error_of([&] { request.wait(); }), HasSubstr("cancelled"));
      }
      context.world().run(barrier());
      rank.meet();
      bytes = mallinfo2().uordblks;
      rank.meet();
    }
    EXPECT_LT(heap[1], heap[0] + 256 * core::KiB);
  });
}

TEST(CancelledOperations, FailOnAPeerThatPostsThemMuchLater) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::vector<int> values(100);
    const Call call = allreduce(in_place, values, Op::sum);
    Team other = *context.world().split(0);
    for (std::size_t i = 0; rank.number == 0 && i < core::RecentFailures::capacity + 10; ++i)
      std::ignore = other.post(call);
    context.world().post(barrier()).wait();
    if (rank.number == 0) return;
    EXPECT_THAT(error_of([&] { other.post(call).wait(); }), HasSubstr("ended long ago, by rank 0"));
  });
}

// Runs out of memory the first time that it works on the engine's own thread.
class FailingEngine final : public core::Engine {
 public:
  explicit FailingEngine(const core::Bootstrap& job) : FailingEngine(job, core::agree_on_settings(job)) {}
  FailingEngine(const core::Bootstrap& job, const core::Configuration& settings)
      : inner_(job, settings, core::HostMap(job), {}) {}

  void start(core::Operation& operation) override { inner_.start(operation); }
  void cancel(core::Operation& operation) override { inner_.cancel(operation); }
  bool progress() override {
    if (inner_.busy() && std::this_thread::get_id() != program_) throw std::bad_alloc();
    return inner_.progress();
  }
  void watch(core::Clock::time_point now) override { inner_.watch(now); }
  [[nodiscard]] bool busy() const override { return inner_.busy(); }
  bool take_completions() override { return inner_.take_completions(); }
  void close(core::Clock::time_point deadline) override { inner_.close(deadline); }
  void abort(const Error& error) override { inner_.abort(error); }
  void prepare_to_sleep(core::Sleeper& sleeper) override { inner_.prepare_to_sleep(sleeper); }
  core::Mapping allocate(std::size_t bytes) override { return inner_.allocate(bytes); }
  void forget(const core::Mapping& memory) override { inner_.forget(memory); }
  [[nodiscard]] EngineTraits traits() const override { return inner_.traits(); }
  [[nodiscard]] const core::Hosts& hosts() const override { return inner_.hosts(); }
  [[nodiscard]] std::string transports() const override { return inner_.transports(); }

 private:
  core::LocalEngine inner_;
  std::thread::id program_ = std::this_thread::get_id();
};

TEST(AnExceptionInTheEnginesThread, FailsTheOperationsWithAMessage) {
  run_threads({2}, [](Rank& rank) {
    const core::Bootstrap job = rank.bootstrap();
    core::ProgressDriver driver(job, std::make_unique<FailingEngine>(job), {});
    core::Team team = team_of(core::PeerSpan::strided(0, 1, 2), rank.number, driver.hosts());
    for (int i = 0; rank.number == 0 && i < 2; ++i) {
      core::Operation operation;
      describe_native(barrier(), team, operation);
      operation.take(team.sequence().next());
      operation.in_flight = true;
      driver.post(operation, core::ProgressDriver::Caller::computes);
      ASSERT_TRUE(eventually([&] { return !operation.pending(); }));
      EXPECT_EQ(error_of([&] { throw Error(operation.error.value()); }),
                "no memory: the engine has stopped: out of memory");
    }
    rank.meet();
  });
}

}  // namespace
}  // namespace sidelane::test
