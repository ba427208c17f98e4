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

void add_profile(const JobProfile& job, Json& report) {
  const Profile& profile = job.sum;
  using Column = Profile::Column;
  using Total = Profile::Total;
  double late = 0;
  Profile::for_each_row([&](const Profile::Row& row) { late += job.late_seconds(row); });
  report["mpi_seconds"] = profile.mpi_seconds();
  report["moving_seconds"] = profile.mpi_seconds() - late;
  report["late_seconds"] = late;
  report["saved_seconds"] = 0.0;  // a field of format 1, which one run cannot measure
  report["progress"] = {{"ranks", profile.get(Total::ranks_with_progress)},
                        {"requests", profile.get(Total::progressed_requests)},
                        {"wake_ups", profile.get(Total::progress_wake_ups)},
                        {"cpu_seconds", profile.seconds(Total::progress_cpu_ns)}};
  report["calls"] = Json::array();
  Profile::for_each_row([&](const Profile::Row& row) {
    if (profile.get(row, Column::calls) == 0) return;
    report["calls"].push_back(
        {{"kind", name(row.kind)},
         {"nonblocking", row.is_nonblocking},
         {"from_bytes", size_classes[row.size_class]},
         {"calls", profile.get(row, Column::calls)},
         {"bytes", profile.get(row, Column::bytes)},
         {"mpi_seconds", profile.seconds(row, Column::mpi_ns)},
         {"moving_seconds", profile.seconds(row, Column::mpi_ns) - job.late_seconds(row)},
         {"late_seconds", job.late_seconds(row)},
         {"between_seconds", profile.seconds(row, Column::between_ns)}});
  });
}

Json to_json(const Counters& totals, const JobFacts& job) {
  Json collectives = Json::object();
  std::uint64_t all_offloaded = 0;
  std::uint64_t all_passed = 0;
  std::uint64_t differences = 0;
  std::uint64_t triggered = 0;
  for (std::size_t i = 0; i < core::call_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    Json reasons = Json::object();
    std::uint64_t passed = 0;
    for (std::size_t reason = 0; reason < core::reason_names.size(); ++reason) {
      const std::uint64_t calls = totals.get(collective, static_cast<Reason>(reason));
      if (calls > 0) reasons[std::string(core::reason_names[reason])] = calls;
      passed += calls;
    }
    const std::uint64_t offloaded = totals.get(collective, Measure::calls);
    if (offloaded + passed == 0) continue;
    const auto seconds = [&](Measure time) { return totals.seconds(collective, time); };
    collectives[std::string(traits(collective).name)] = {
        {"offloaded", offloaded},
        {"passed_through", passed},
        {"triggered", totals.get(collective, Measure::triggered)},
        {"bytes", totals.get(collective, Measure::bytes)},
        {"hidden_seconds", seconds(Measure::hidden_ns)},
        {"exposed_seconds", seconds(Measure::exposed_ns)},
        {"blocking_seconds", seconds(Measure::blocking_ns)},
        {"waited_at_once_seconds", seconds(Measure::waited_at_once_ns)},
        {"reasons", reasons}};
    all_offloaded += offloaded;
    all_passed += passed;
    triggered += totals.get(collective, Measure::triggered);
    differences += totals.get(collective, Measure::differences);
  }
  Json report{{"format", format_version},  {"offloaded", all_offloaded}, {"passed_through", all_passed},
              {"ranks", job.ranks},        {"engine", job.engine},       {"transports", job.transports},
              {"collectives", collectives}};
  report["triggered"] = triggered;
  if (job.verified) report["verify_differences"] = differences;
  report["run_seconds"] = totals.run_seconds();
  report["ranks_sharing_a_core"] = totals.get(Counters::JobMeasure::ranks_sharing_a_core);
  report["advice"] = Json::array();
  if (job.profile == nullptr) return report;
  add_profile(*job.profile, report);
  report["summary"] = summarise(totals, *job.profile);
  for (const Advice& advice : advise(totals, *job.profile))
    report["advice"].push_back({{"kind", advice.kind}, {"text", advice.text}});
  return report;
}

// The rows that took most time.
std::string calls_table(std::vector<Json> rows) {
  constexpr std::size_t most_rows = 12;
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Json& a, const Json& b) { return a["mpi_seconds"] > b["mpi_seconds"]; });
  std::string text = fmt::format("{:<22}{:>10}{:>11}{:>11}{:>11}{:>16}\n", "call", "calls", "mean size",
                                 "in MPI s", "late s", "post to wait s");
  for (const Json& row : std::span(rows).first(std::min(rows.size(), most_rows))) {
    const auto calls = row["calls"].get<std::uint64_t>();
    const auto seconds = [&](const char* field) { return fmt::format("{:.4f}", row[field].get<double>()); };
    const bool is_nonblocking = row["nonblocking"].get<bool>();
    text += fmt::format("{:<22}{:>10}{:>11}{:>11}{:>11}{:>16}\n",
                        row["kind"].get<std::string>() + (is_nonblocking ? " request" : ""), calls,
                        core::format_bytes(row["bytes"].get<std::uint64_t>() / calls), seconds("mpi_seconds"),
                        seconds("late_seconds"), is_nonblocking ? seconds("between_seconds") : "-");
  }
  if (rows.size() > most_rows)
    text += fmt::format("and {} more rows, in the JSON form\n", rows.size() - most_rows);
  return text;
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
  if (count(report["triggered"]) > 0)
    text += fmt::format("the network card ran {} starts\n", count(report["triggered"]));
  if (report.contains("verify_differences")) {
    text += fmt::format("{} results differed from the MPI library's\n", count(report["verify_differences"]));
  }
  if (report.contains("summary")) {
    text += "\n" + calls_table(report["calls"].get<std::vector<Json>>()) + "\n";
    const Json& progress = report["progress"];
    if (count(progress["ranks"]) > 0) {
      text += fmt::format("background progress: {} requests on {} ranks, for {:.4f} s of processor time\n",
                          count(progress["requests"]), count(progress["ranks"]),
                          progress["cpu_seconds"].get<double>());
    }
    text += fmt::format("summary: {}\n", report["summary"].get<std::string>());
    if (report["advice"].empty()) text += "advice: Nothing here is worth changing.\n";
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
