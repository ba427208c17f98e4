#include "config/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

using Scope = SettingDeclaration::Scope;

// The enumerators of `member` follow the order of the declared values.
template <auto member>
std::string choice(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  const auto choices = split(self.values, ", ");
  const std::size_t index = parse_choice(text, choices);
  settings.*member = static_cast<std::remove_reference_t<decltype(settings.*member)>>(index);
  return std::string(choices[index]);
}

template <bool Settings::*member>
std::string flag(Settings& settings, const SettingDeclaration& /*self*/, std::string_view text) {
  settings.*member = parse_switch(text);
  return settings.*member ? "1" : "0";
}

// Empty stands for the default.
template <std::string Settings::*member>
std::string verbatim(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  settings.*member = lower_case(text) == self.default_value ? "" : text;
  return std::string(text);
}

template <std::string Settings::*member>
std::string words(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  return verbatim<member>(settings, self, join(split(lower_case(text), " \t"), ""));
}

bool is_one_of(std::string_view text, std::string_view choices) {
  const auto words = split(choices, " ");
  return std::find(words.begin(), words.end(), lower_case(text)) != words.end();
}

constexpr std::string_view words_for_on = "1 on yes true";
constexpr std::string_view words_for_off = "0 off no false";

std::string offload(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  if (is_one_of(text, words_for_on)) text = "auto";
  return choice<&Settings::offload>(settings, self, is_one_of(text, words_for_off) ? "off" : text);
}

std::string progress(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  if (is_one_of(text, words_for_on)) text = "on";
  return choice<&Settings::progress>(settings, self, is_one_of(text, words_for_off) ? "off" : text);
}

// The PyTorch package reads it before there is an engine.
std::string for_python(Settings& /*settings*/, const SettingDeclaration& /*self*/, std::string_view text) {
  return parse_switch(text) ? "on" : "off";
}

std::string report(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  if (is_one_of(text, words_for_on)) text = "-";
  return verbatim<&Settings::report>(settings, self, is_one_of(text, words_for_off) ? "" : text);
}

std::string eager_limit(Settings& settings, const SettingDeclaration& /*self*/, std::string_view text) {
  if (lower_case(text) == "auto") return "auto";
  settings.eager_limit = parse_bytes(text);
  return std::to_string(*settings.eager_limit);
}

template <std::chrono::nanoseconds Settings::*member>
std::string duration(Settings& settings, const SettingDeclaration& /*self*/, std::string_view text) {
  settings.*member = lower_case(text) == "never" ? std::chrono::nanoseconds() : parse_duration(text);
  return fmt::format("{}", seconds(settings.*member));
}

std::string dpu(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  if (!text.empty()) HostAndPort::parse(text, 0);
  return verbatim<&Settings::dpu>(settings, self, text);
}

std::string interfaces(Settings& settings, const SettingDeclaration& self, std::string_view text) {
  const auto names = split(text, ", ");
  if (names.size() > 2) reject("'{}' lists {} devices, but two is the most", text, names.size());
  return verbatim<&Settings::interface>(settings, self, join(names, ","));
}

constexpr std::array declarations = std::to_array<SettingDeclaration>({
    {"SIDELANE_OFFLOAD", "auto, all, off, nonblocking", "auto", Scope::all_ranks_alike,
     "Which MPI collectives Sidelane runs: nonblocking ones, and blocking ones where that is faster; all; "
     "none; "
     "or no blocking ones.",
     offload},
    {"SIDELANE_PROGRESS", "auto, on, off", "auto", Scope::all_ranks_alike,
     "Moves the MPI library's own large requests, such as those of MPI_Isend, while the program computes. "
     "auto "
     "does so if the program uses MPI_THREAD_MULTIPLE.",
     progress},
    {"SIDELANE_TORCH", "on, off", "off", Scope::per_rank,
     "Gives Sidelane to a PyTorch program that asks for Gloo, or for no back end. Set it for all ranks or "
     "for none.",
     for_python},
    {"SIDELANE_BUFFERS", "auto, host", "auto", Scope::all_ranks_alike,
     "host states that collectives never use GPU memory, so that they are offloaded beside a GPU-aware MPI "
     "library too.",
     choice<&Settings::buffers>},
    {"SIDELANE_ENGINE", "thread, node, dpu, nic", "thread", Scope::all_ranks_alike,
     "Where the engine runs: in a thread of each rank, in a daemon on each host, or on a DPU. nic is a "
     "thread, and the network card for persistent collectives.",
     choice<&Settings::engine>},
    {"SIDELANE_DPU", "HOST[:PORT] or +N[:PORT]", "", Scope::per_rank,
     "Where this host's DPU engine listens. +N is this host's IPv4 address plus N. The port is 9999 by "
     "default.",
     dpu},
    {"SIDELANE_KEY_FILE", "a file", "", Scope::per_rank,
     "The secret that ranks and DPU engines share. By default ~/.config/sidelane/key.",
     verbatim<&Settings::key_file>},
    {"SIDELANE_TIMEOUT", "a time", "never", Scope::all_ranks_alike,
     "A collective that makes no progress on any rank for this long fails, with a diagnosis.",
     duration<&Settings::timeout>},
    {"SIDELANE_WARN_AFTER", "a time", "60", Scope::all_ranks_alike,
     "A collective that makes no progress on any rank for this long is diagnosed, and goes on waiting.",
     duration<&Settings::warn_after>},
    {"SIDELANE_LINK_TIMEOUT", "a time", "30", Scope::all_ranks_alike,
     "A host or DPU that the network does not reach for this long counts as lost.",
     duration<&Settings::link_timeout>},
    {"SIDELANE_TRACE", "a file", "", Scope::per_rank,
     "Where rank 0 writes a timeline of all ranks in MPI_Finalize, for Perfetto.",
     verbatim<&Settings::trace>},
    {"SIDELANE_REPORT", "a file, or -", "", Scope::per_rank,
     "Where rank 0 writes its JSON report in MPI_Finalize; - or 1 prints a table on standard error.", report},
    {"SIDELANE_VERIFY", "0, 1", "0", Scope::all_ranks_alike,
     "Runs each offloaded MPI collective through the library as well, and reports the first difference.",
     flag<&Settings::verify>},
    {"SIDELANE_STRICT", "0, 1", "0", Scope::all_ranks_alike,
     "Makes it an error if Sidelane cannot run as asked, instead of falling back to a thread or to plain "
     "MPI.",
     flag<&Settings::strict>},
    {"SIDELANE_CHECK_RANKS", "0, 1", "1", Scope::all_ranks_alike,
     "Asks the launcher's name service whether all ranks have Sidelane, and runs on plain MPI if not.",
     flag<&Settings::check_ranks>},
    {"SIDELANE_ALGORITHMS", "COLLECTIVE[:MIN-MAX]=ALGORITHM,...", "auto", Scope::all_ranks_alike,
     "Overrides the algorithms of the route table, for all sizes or for a range of bytes.",
     words<&Settings::algorithms>},
    {"SIDELANE_TUNING", "a file", "", Scope::per_rank,
     "A table from sidelane tune, which rank 0 reads for all: algorithms, and where auto offloads.",
     verbatim<&Settings::tuning>},
    {"SIDELANE_TRANSPORT", "auto, fabric", "auto", Scope::all_ranks_alike,
     "Shared memory within a host and libfabric between hosts, or libfabric everywhere.",
     choice<&Settings::transport>},
    {"SIDELANE_PROVIDER", "a libfabric provider", "auto", Scope::all_ranks_alike,
     "The provider, such as verbs or tcp. By default the best that all hosts have, RDMA first.",
     words<&Settings::provider>},
    {"SIDELANE_INTERFACE", "one or two libfabric domains", "auto", Scope::per_rank,
     "The device, such as eth0 or mlx5_0, or two that a host's ranks take in turn. By default one that "
     "reaches all hosts.",
     interfaces},
    {"SIDELANE_EAGER_LIMIT", "a size", "auto", Scope::per_rank,
     "Messages up to this size are sent without waiting for the receiver to post.", eager_limit},
    {"SIDELANE_SINGLE_COPY", "0, 1", "1", Scope::per_rank,
     "Reads large messages straight from the sender with process_vm_readv, where the kernel allows it.",
     flag<&Settings::single_copy>},
    {"SIDELANE_CORES", "auto, inherit", "auto", Scope::per_rank,
     "Lets Sidelane's threads also use the job's cores that no rank is bound to, or keeps them on their "
     "rank's.",
     choice<&Settings::cores>},
});

}  // namespace

std::span<const SettingDeclaration> setting_declarations() { return declarations; }

Settings Settings::parse(std::span<const std::string_view> environment) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> values;
  for (const SettingDeclaration& declaration : declarations) {
    names.push_back(declaration.name);
    values.push_back(declaration.default_value);
  }

  Settings settings;
  for (const std::string_view entry : environment) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (!lower_case(name).starts_with("sidelane_") || name == entry) continue;
    const auto known = std::find(names.begin(), names.end(), name);
    if (known == names.end()) {
      settings.unknown.push_back(
          fmt::format("{} is not a setting and is ignored; did you mean {}?", name, nearest(name, names)));
    } else if (const std::string_view value = trim(entry.substr(name.size() + 1)); !value.empty()) {
      values[static_cast<std::size_t>(known - names.begin())] = value;
    }
  }

  for (std::size_t i = 0; i < declarations.size(); ++i) {
    try {
      const std::string value = declarations[i].apply(settings, declarations[i], values[i]);
      if (declarations[i].scope == Scope::all_ranks_alike) {
        settings.shared.push_back(fmt::format("{}={}", names[i], value));
      }
    } catch (const Error& error) {
      reject("{}: {}", names[i], error.what());
    }
  }
  return settings;
}

Settings Settings::from_environment() {
  std::vector<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return parse(entries);
}

}  // namespace sidelane::core
