// The SIDELANE_* environment variables. settings.cpp declares each one once.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "routing/facts.hpp"

namespace sidelane::core {

enum class Progress { automatic, on, off };
enum class Buffers { automatic, host };
enum class Placement { thread, node, dpu, nic };
enum class TransportChoice { automatic, fabric };
enum class CoreChoice { automatic, inherit };

constexpr std::string_view name(Placement engine) {
  return std::array{"thread", "node", "dpu", "nic"}[static_cast<std::size_t>(engine)];
}
constexpr bool is_in_process(Placement engine) {
  return engine == Placement::thread || engine == Placement::nic;
}

struct Settings {
  Offload offload{};
  Progress progress{};
  Buffers buffers{};
  Placement engine{};
  std::string dpu;
  std::string key_file;
  std::string report;
  std::string trace;
  std::chrono::nanoseconds timeout{};  // zero for never, here and below
  std::chrono::nanoseconds warn_after{};
  std::chrono::nanoseconds link_timeout{};
  bool verify{};
  bool strict{};
  bool check_ranks{};
  TransportChoice transport{};
  std::string provider;
  std::string interface;
  std::string algorithms;
  std::string tuning;
  std::optional<std::uint64_t> eager_limit;
  bool single_copy{};
  CoreChoice cores{};

  // "NAME=value", spelt one way, for each setting that must be the same on all ranks.
  std::vector<std::string> shared;
  // One message for each SIDELANE_* variable that is no setting.
  std::vector<std::string> unknown;

  // From "NAME=value" entries. A bad value throws.
  static Settings parse(std::span<const std::string_view> environment);
  static Settings from_environment();
};

struct SettingDeclaration {
  enum class Scope { all_ranks_alike, per_rank };

  std::string_view name;
  std::string_view values;
  std::string_view default_value;
  Scope scope;
  std::string_view help;
  // Stores the value and returns its one spelling.
  std::string (*apply)(Settings& settings, const SettingDeclaration& self, std::string_view text);
};

std::span<const SettingDeclaration> setting_declarations();

}  // namespace sidelane::core
