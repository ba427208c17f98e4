#include <nlohmann/json.hpp>

#include "cli/engine_commands.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::cli {
namespace {

using namespace core;
using Json = nlohmann::ordered_json;

std::string shown(const flatbuffers::String* text) { return printable(text_of(text)); }

Json to_json(const control::Status& status) {
  Json jobs = Json::array();
  for (std::size_t i = 0; status.jobs() != nullptr && i < status.jobs()->size(); ++i) {
    const control::JobStatus& job = *status.jobs()->Get(i);
    jobs.push_back({{"id", fmt::format("{:016x}", job.id())},
                    {"program", shown(job.program())},
                    {"host", shown(job.host())},
                    {"ranks_here", job.ranks()},
                    {"ranks", job.size()},
                    {"workers", job.workers()},
                    {"seconds", job.seconds()},
                    {"in_flight", job.in_flight()},
                    {"completed", job.completed()},
                    {"bytes", job.bytes()},
                    {"memory_bytes", job.memory()},
                    {"transports", shown(job.transports())},
                    {"process", job.process()}});
  }
  return {{"format", 1},
          {"version", shown(status.version())},
          {"seconds", status.seconds()},
          {"resident_bytes", status.resident()},
          {"peak_resident_bytes", status.peak_resident()},
          {"descriptors", status.descriptors()},
          {"jobs_served", status.jobs_served()},
          {"completed", status.completed()},
          {"bytes", status.bytes()},
          {"jobs", jobs}};
}

void print_table(const control::Status& status) {
  const std::size_t jobs = status.jobs() == nullptr ? 0 : status.jobs()->size();
  fmt::print("sidelaned {}, up {:.0f} s; memory {} (peak {}); {} descriptors\n", shown(status.version()),
             status.seconds(), format_bytes(status.resident()), format_bytes(status.peak_resident()),
             status.descriptors());
  fmt::print("{} jobs now, {} in all; {} operations completed, with {}\n", jobs, status.jobs_served(),
             status.completed(), format_bytes(status.bytes()));
  if (jobs == 0) return;
  static constexpr std::string_view row = "{:<16}  {:>7}  {:>9}  {:>9}  {:>10}  {:>10}  {}\n";
  fmt::print(row, "job", "ranks", "in flight", "completed", "bytes", "memory", "program");
  for (const control::JobStatus* job : *status.jobs()) {
    fmt::print(row, fmt::format("{:016x}", job->id()), fmt::format("{}/{}", job->ranks(), job->size()),
               job->in_flight(), job->completed(), format_bytes(job->bytes()), format_bytes(job->memory()),
               fmt::format("{} on {}", shown(job->program()), shown(job->host())));
  }
}

}  // namespace

void show_status(const StatusOptions& options) {
  const auto addresses = dpu_addresses(options.engine.empty() ? "127.0.0.1" : options.engine, "");
  Channel channel = reach_engine(addresses, Key::load(Key::path_for(options.key_file)), {});
  channel.send(control::CreateStatusQuery(channel.builder()));
  const auto& status = expect<control::Status>(channel.await(Clock::now() + std::chrono::seconds(10)));
  options.as_json ? fmt::print("{}\n", to_json(status).dump(2)) : print_table(status);
}

}  // namespace sidelane::cli
