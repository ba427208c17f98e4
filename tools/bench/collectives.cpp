#include <cmath>

#include "base/text.hpp"
#include "bench/common/results.hpp"
#include "bench/job_description.hpp"
#include "bench/measure.hpp"
#include "bench/tasks.hpp"
#include "mpi/bindings/life_cycle.hpp"

namespace sidelane::bench {
namespace {

std::string title(const Options& options) {
  mpi::Offloader* offloader = mpi::LifeCycle::offloader();
  core::Context* context = offloader != nullptr ? &offloader->context : nullptr;
  if (context == nullptr) core::reject("SIDELANE_OFFLOAD=off leaves nothing to compare");
  const core::Hosts& hosts = *context->world().topology().hosts;
  constexpr std::array works{"arithmetic", "memory-bound work", "sleep"};
  const std::string work =
      fmt::format("overlapped with {}", works.at(static_cast<std::size_t>(options.work)));
  return fmt::format("{} and Sidelane on {}; ranks: {}, hosts: {}; {}", library_name(),
                     context->engine().transports(), hosts.ranks(), hosts.count(),
                     options.blocking ? "blocking calls" : work);
}

// Runs `measure` on each collective and size. Its results are null on ranks that do not print.
void measure_each(const Options& options, const core::Bootstrap& job, const std::vector<Column>& columns,
                  core::FunctionRef<void(Exercise&, const Row&, Results*)> measure) {
  const auto sizes_of = [&](core::Collective collective) {
    return collective == core::Collective::barrier ? std::vector<std::uint64_t>{0} : options.sizes;
  };
  std::size_t rows = 0;
  for (const core::Collective collective : options.collectives) rows += 2 * sizes_of(collective).size();
  const std::string heading = title(options);
  std::optional<Results> results;
  if (job.rank() == 0) results.emplace(options, heading, columns, rows);
  for (const core::Collective collective : options.collectives) {
    for (const std::uint64_t bytes : sizes_of(collective)) {
      Exercise exercise(collective, bytes, options.alloc_mem ? Memory::mpi_alloc_mem : Memory::heap);
      measure(exercise,
              {std::string(collective == exchange ? "exchange" : traits(collective).name), bytes, {}, {}},
              results ? &*results : nullptr);
    }
  }
  if (results) results->finish();
}

// Sidelane's times over the library's, for a range of sizes.
class Ratios {
 public:
  void add(double ratio) {
    log_sum_ += std::log(ratio);
    highest_ = std::max(highest_, ratio);
    ++count_;
  }
  void print(std::string_view sizes) const {
    if (count_ == 0) return;
    fmt::print("Ratios {}: geometric mean {:.2f}, highest {:.2f}\n", sizes, std::exp(log_sum_ / count_),
               highest_);
  }

 private:
  double log_sum_ = 0;
  double highest_ = 0;
  int count_ = 0;
};

}  // namespace

void bench_collectives(const Options& options, const core::Bootstrap& job) {
  const std::vector<Column> columns{{"latency_us", 2, true}, {"bus_GB/s", 3, false},
                                    {"post_us", 2, false},   {"exposed_us", 2, true},
                                    {"overlap", 3, false},   {"engine_cpu_us", 1, false}};
  Worker worker(options.work);
  measure_each(options, job, columns, [&](Exercise& exercise, const Row& row, Results* results) {
    const Comparison alone = compare(exercise, {options.iterations});
    const double work_us = options.work_ms > 0
                               ? options.work_ms * 1e3
                               : 1.2 * std::max(alone.library.exposed, alone.sidelane.exposed);
    const Comparison beside = compare(exercise, {.iterations = options.iterations,
                                                 .worker = &worker,
                                                 .work_us = work_us,
                                                 .test_every_us = options.test_every_us});
    const auto add = [&](const char* contender, double latency, const Times& times) {
      results->add({row.subject,
                    row.bytes,
                    contender,
                    {latency, exercise.bus_bytes() / latency / 1e3, times.post, times.exposed,
                     std::max(1 - times.exposed / latency, 0.0), times.other_threads}});
    };
    if (results == nullptr) return;
    add("library", alone.library.exposed, beside.library);
    add("Sidelane", alone.sidelane.exposed, beside.sidelane);
  });
}

void bench_blocking(const Options& options, const core::Bootstrap& job) {
  const std::vector<Column> columns{{"latency_us", 2, true}, {"bus_GB/s", 3, false}, {"ratio", 3, true}};
  Ratios small;
  Ratios large;
  measure_each(options, job, columns, [&](Exercise& exercise, const Row& row, Results* results) {
    const Comparison times = compare_blocking(exercise, options.iterations > 0 ? options.iterations : 15);
    const auto add = [&](const char* contender, double latency) {
      results->add({row.subject,
                    row.bytes,
                    contender,
                    {latency, exercise.bus_bytes() / latency / 1e3, latency / times.library.exposed}});
    };
    if (results == nullptr) return;
    add("library", times.library.exposed);
    add("Sidelane", times.sidelane.exposed);
    (row.bytes <= 32 * core::KiB ? small : large).add(times.sidelane.exposed / times.library.exposed);
  });
  if (options.json) return;
  small.print("up to 32 KiB");
  large.print("above 32 KiB");
}

}  // namespace sidelane::bench
