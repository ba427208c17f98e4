#include "telemetry/trace_file.hpp"

#include <algorithm>
#include <fstream>
#include <numeric>

#include "base/error.hpp"

namespace sidelane::mpi {
namespace {

using core::Clock;
using Event = core::Timeline::Event;
using Kind = core::Timeline::Kind;

constexpr std::array kind_names{
    "send", "receive", "receive and reduce", "copy", "reduce", "in flight", "post", "wait", "library"};

// A viewer wants the spans of a track to nest, so those that overlap go on tracks of their own.
class Tracks {
 public:
  Tracks(std::ostream& out, std::size_t rank, int first, const char* name)
      : out_(out), rank_(rank), first_(first), name_(name) {}

  // For events in the order of their beginnings.
  int place(const Event& event) {
    constexpr std::size_t most_tracks = 256;
    auto track =
        std::find_if(ends_.begin(), ends_.end(), [&](Clock::time_point end) { return end <= event.begin; });
    if (track == ends_.end() && ends_.size() == most_tracks)
      track = std::min_element(ends_.begin(), ends_.end());
    if (track == ends_.end()) {
      out_ << fmt::format(R"(,{}{{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
                          '\n', rank_ + 1, first_ + ends_.size(), name_);
      track = ends_.emplace(ends_.end());
    }
    *track = event.end;
    return first_ + static_cast<int>(track - ends_.begin());
  }

 private:
  std::ostream& out_;
  std::size_t rank_;
  int first_;
  const char* name_;
  std::vector<Clock::time_point> ends_;
};

void write_rank(std::ostream& out, std::size_t rank, std::span<Event> events, Clock::time_point origin) {
  out << fmt::format(R"({}{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}"}}}})",
                     rank > 0 ? ",\n" : "", rank + 1, rank);
  const int base =
      1000 * static_cast<int>(rank + 1);  // viewers take thread ids to be unique across processes
  std::array tracks{Tracks(out, rank, base, "program"), Tracks(out, rank, base + 300, "collectives"),
                    Tracks(out, rank, base + 600, "engine")};
  std::sort(events.begin(), events.end(), [](const Event& a, const Event& b) { return a.begin < b.begin; });
  for (const Event& event : events) {
    if (event.kind > Kind::library || static_cast<std::size_t>(event.collective) >= core::call_count)
      continue;
    const char* kind = kind_names[static_cast<std::size_t>(event.kind)];
    const std::string_view collective = traits(event.collective).name;
    const std::size_t group =
        event.kind > Kind::operation ? 0 : 2 - static_cast<std::size_t>(event.kind == Kind::operation);
    const int track = tracks[group].place(event);
    const std::string name =
        std::array{fmt::format("{} {}", kind, collective), std::string(collective), std::string(kind)}[group];
    out << fmt::format(
        R"(,{}{{"ph":"X","name":"{}","cat":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"collective":"{}")",
        '\n', name, kind, rank + 1, track, core::seconds(event.begin - origin) * 1e6,
        std::max(core::seconds(event.end - event.begin), 0.0) * 1e6, collective);
    if (event.kind != Kind::library)
      out << fmt::format(R"(,"sequence":{},"bytes":{})", event.number + 1, event.bytes);
    out << (event.peer >= 0 ? fmt::format(R"(,"peer":{}}}}})", event.peer) : "}}");
  }
}

}  // namespace

void write_trace_file(const std::string& file, std::span<Event> events,
                      std::span<const std::uint64_t> counts) {
  Clock::time_point origin = Clock::time_point::max();
  for (const Event& event : events) origin = std::min(origin, event.begin);
  std::ofstream out(file);
  out << "{\"traceEvents\":[\n";
  std::uint64_t dropped = 0;
  for (std::size_t rank = 0; 2 * rank < counts.size(); ++rank) {
    write_rank(out, rank, events.first(counts[2 * rank]), origin);
    events = events.subspan(counts[2 * rank]);
    dropped += counts[2 * rank + 1];
  }
  out << fmt::format("\n],\"otherData\":{{\"dropped_events\":{}}}}}\n", dropped) << std::flush;
  if (!out)
    return core::say(fmt::format("SIDELANE_TRACE: cannot write {}: {}", file, core::error_text(errno)));
  if (dropped > 0)
    core::say(fmt::format("SIDELANE_TRACE: {} holds the start of the run; {} later events are left out", file,
                          dropped));
}

}  // namespace sidelane::mpi
