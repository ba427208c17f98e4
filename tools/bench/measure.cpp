#include "bench/measure.hpp"

namespace sidelane::bench {
namespace {

double other_threads_time() {
  return microseconds(CLOCK_PROCESS_CPUTIME_ID) - microseconds(CLOCK_THREAD_CPUTIME_ID);
}

Times run_once(Exercise& exercise, const Trial& trial, Contender contender) {
  const bool ours = contender == Contender::sidelane;
  const double work = trial.worker != nullptr ? trial.worker->time_alone(trial.work_us) : 0;
  exercise.fill();
  const double others = trial.worker != nullptr ? other_threads_time() : 0;
  PMPI_Barrier(MPI_COMM_WORLD);

  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  const int count = exercise.request_count();
  const double start = microseconds();
  exercise.call(contender, requests.data());
  const double posted = microseconds();
  if (trial.worker != nullptr) {
    int done = 0;
    trial.worker->run(trial.work_us, ours ? 0 : trial.test_every_us,
                      [&] { PMPI_Testall(count, requests.data(), &done, statuses.data()); });
  }
  for (int i = 0; i < count; ++i) (ours ? MPI_Wait : PMPI_Wait)(&requests[i], MPI_STATUS_IGNORE);
  const Times times{microseconds() - start - work, posted - start,
                    trial.worker != nullptr ? other_threads_time() - others : 0};

  PMPI_Barrier(MPI_COMM_WORLD);  // checking must not take a core from a rank that is still being timed
  exercise.check(contender);
  return times;
}

double time_round(Exercise& exercise, Contender contender, int calls) {
  const auto call = [&](int step) {
    exercise.move_root();
    exercise.fill(step);
    exercise.call(contender, nullptr);
    exercise.check(contender, step);
  };
  call(1);
  PMPI_Barrier(MPI_COMM_WORLD);
  const double start = microseconds();
  for (int i = 0; i < calls; ++i) call(Exercise::per_cache_line);
  return (microseconds() - start) / calls;
}

Times medians(const std::vector<Times>& all) {
  const auto of = [&](double Times::*field) {
    std::vector<double> samples(all.size());
    std::transform(all.begin(), all.end(), samples.begin(), [&](const Times& times) { return times.*field; });
    return std::max(slowest_median(samples), 0.0);
  };
  return {of(&Times::exposed), of(&Times::post), of(&Times::other_threads)};
}

}  // namespace

double slowest_median(std::vector<double> samples) {
  PMPI_Allreduce(MPI_IN_PLACE, samples.data(), static_cast<int>(samples.size()), MPI_DOUBLE, MPI_MAX,
                 MPI_COMM_WORLD);
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

Comparison compare(Exercise& exercise, const Trial& trial) {
  std::vector<Times> library;
  std::vector<Times> sidelane;
  const auto take_turns = [&](int iterations) {
    library.clear();
    sidelane.clear();
    const double start = microseconds();
    for (int i = 0; i < iterations; ++i) {
      library.push_back(run_once(exercise, trial, Contender::library));
      sidelane.push_back(run_once(exercise, trial, Contender::sidelane));
    }
    return slowest_median({microseconds() - start});
  };
  take_turns(1);  // connects, plans and touches pages
  take_turns(trial.iterations > 0
                 ? trial.iterations
                 : static_cast<int>(std::clamp(trial.seconds * 1e6 / take_turns(1), 7.0, 3000.0)));
  return {medians(library), medians(sidelane)};
}

Comparison compare_blocking(Exercise& exercise, int rounds) {
  constexpr double round_us = 4000;
  const int ranks = exercise.ranks();
  const double guess = slowest_median({time_round(exercise, Contender::library, 2 * ranks)});
  const int calls = ranks * (1 + static_cast<int>(round_us / (guess + 0.5) / ranks));
  std::vector<double> library;
  std::vector<double> sidelane;
  for (int round = 0; round < rounds; ++round) {
    sidelane.push_back(time_round(exercise, Contender::sidelane, calls));
    library.push_back(time_round(exercise, Contender::library, calls));
  }
  return {{.exposed = slowest_median(library)}, {.exposed = slowest_median(sidelane)}};
}

}  // namespace sidelane::bench
