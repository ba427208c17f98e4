#include "telemetry/report.hpp"

#include <nlohmann/json.hpp>

#include <cerrno>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "telemetry/advice.hpp"

namespace sidelane::mpi {
namespace {

using Json = nlohmann::ordered_json;
using Measure = Counters::Measure;

constexpr int format_version = 1;
constexpr std::array<const char*, reason_count> reason_names{"offload_off",
                                                             "no_engine",
                                                             "blocking",
                                                             "tuned",
                                                             "small",
                                                             "intercommunicator",
                                                             "unseen_communicator",
                                                             "other_job",
                                                             "user_operation",
                                                             "unusual_reduction",
                                                             "gpu_aware_library",
                                                             "measured"};

Json to_json(const Counters& totals, const JobFacts& job) {
  Json collectives = Json::object();
  std::uint64_t all_offloaded = 0;
  std::uint64_t all_passed = 0;
  std::uint64_t differences = 0;
  for (std::size_t i = 0; i < core::call_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    Json reasons = Json::object();
    std::uint64_t passed = 0;
    for (std::size_t reason = 0; reason < reason_count; ++reason) {
      const std::uint64_t calls = totals.get(collective, static_cast<Reason>(reason));
      if (calls > 0) reasons[reason_names[reason]] = calls;
      passed += calls;
    }
    const std::uint64_t offloaded = totals.get(collective, Measure::calls);
    if (offloaded + passed == 0) continue;
    const auto seconds = [&](Measure time) { return totals.seconds(collective, time); };
    collectives[std::string(traits(collective).name)] = {
        {"offloaded", offloaded},
        {"passed_through", passed},
        {"bytes", totals.get(collective, Measure::bytes)},
        {"hidden_seconds", seconds(Measure::hidden_ns)},
        {"exposed_seconds", seconds(Measure::exposed_ns)},
        {"blocking_seconds", seconds(Measure::blocking_ns)},
        {"waited_at_once_seconds", seconds(Measure::waited_at_once_ns)},
        {"reasons", reasons}};
    all_offloaded += offloaded;
    all_passed += passed;
    differences += totals.get(collective, Measure::differences);
  }
  Json report{{"format", format_version},  {"offloaded", all_offloaded}, {"passed_through", all_passed},
              {"ranks", job.ranks},        {"engine", job.engine},       {"transports", job.transports},
              {"collectives", collectives}};
  if (job.verified) report["verify_differences"] = differences;
  report["run_seconds"] = totals.run_seconds();
  report["ranks_sharing_a_core"] = totals.get(Counters::JobMeasure::ranks_sharing_a_core);
  report["advice"] = Json::array();
  for (const Advice& advice : advise(totals, job.ranks, job.is_mpi))
    report["advice"].push_back({{"kind", advice.kind}, {"text", advice.text}});
  return report;
}

std::string to_table(const Json& report) {
  const auto count = [](const Json& value) { return value.get<std::uint64_t>(); };
  std::string text = fmt::format(
      "{} calls offloaded and {} passed through, summed over {} ranks; engine: {}; transports: {}\n",
      count(report["offloaded"]), count(report["passed_through"]), count(report["ranks"]),
      report["engine"].get<std::string>(), report["transports"].get<std::string>());
  text += fmt::format("{:<21}{:>10}{:>11}{:>11}{:>11}{:>12}  passed through\n", "collective", "offloaded",
                      "bytes", "hidden s", "exposed s", "blocking s");
  for (const auto& [name, row] : report["collectives"].items()) {
    std::string reasons;
    for (const auto& [reason, calls] : row["reasons"].items())
      reasons += fmt::format("  {} {}", count(calls), reason);
    text += fmt::format("{:<21}{:>10}{:>11}{:>11.4f}{:>11.4f}{:>12.4f}{}\n", name, count(row["offloaded"]),
                        core::format_bytes(count(row["bytes"])), row["hidden_seconds"].get<double>(),
                        row["exposed_seconds"].get<double>(), row["blocking_seconds"].get<double>(), reasons);
  }
  if (report.contains("verify_differences")) {
    text += fmt::format("{} results differed from the MPI library's\n", count(report["verify_differences"]));
  }
  for (const Json& advice : report["advice"])
    text += fmt::format("advice: {}\n", advice["text"].get<std::string>());
  return text;
}

}  // namespace

void write_report(const Counters& totals, const JobFacts& job, const std::string& destination) {
  const Json report = to_json(totals, job);
  if (destination != "-") {
    std::ofstream file(destination);
    file << report.dump(2, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
    if (file) return;
    core::say(fmt::format("SIDELANE_REPORT: cannot write {}: {}; here it is instead", destination,
                          std::generic_category().message(errno)));
  }
  core::say(to_table(report));
}

}  // namespace sidelane::mpi
