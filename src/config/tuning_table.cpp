#include "config/tuning_table.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

constexpr std::string_view magic = "sidelane-tuning";
// Format 2 adds the word "blocking". A table without it is written in format 1, which every release reads.
constexpr std::string_view version = "1";
constexpr std::string_view version_with_blocking = "2";
constexpr std::array<std::string_view, 4> offload_names{"none", "nonblocking", "all", "blocking"};

// "MIN-MAX", where either may be left out, or one number.
Bounds parse_bounds(std::string_view text) {
  const std::size_t dash = text.find('-');
  if (dash == std::string_view::npos) return {parse_bytes(text), parse_bytes(text)};
  Bounds bounds;
  if (const auto least = trim(text.substr(0, dash)); !least.empty()) bounds.least = parse_bytes(least);
  if (const auto most = trim(text.substr(dash + 1)); !most.empty()) bounds.most = parse_bytes(most);
  if (bounds.least > bounds.most) reject("the range {} is empty", trim(text));
  return bounds;
}

std::string format_bounds(Bounds bounds) {
  if (bounds.least == bounds.most) return std::to_string(bounds.least);
  return fmt::format("{}-{}", bounds.least,
                     bounds.most == Bounds::unlimited ? "" : std::to_string(bounds.most));
}

TuningRule parse_override(std::string_view entry) {
  const std::size_t equals = entry.find('=');
  if (equals == std::string_view::npos) reject("write COLLECTIVE=ALGORITHM or COLLECTIVE:MIN-MAX=ALGORITHM");
  const std::size_t colon = std::min(entry.find(':'), equals);
  TuningRule rule{parse_collective(entry.substr(0, colon))};
  rule.algorithm = &find_algorithm(rule.collective, entry.substr(equals + 1));
  if (colon < equals) rule.bytes = parse_bounds(entry.substr(colon + 1, equals - colon - 1));
  return rule;
}

TuningRule parse_row(std::span<const std::string_view> fields) {
  if (fields.size() != 6) {
    reject("a row has 6 fields (collective, ranks, hosts, bytes, algorithm, offload), and this has {}",
           fields.size());
  }
  const Collective collective = parse_collective(fields[0]);
  return {collective,
          parse_bounds(fields[1]),
          parse_bounds(fields[2]),
          parse_bounds(fields[3]),
          &find_algorithm(collective, fields[4]),
          static_cast<Offloaded>(parse_choice(fields[5], offload_names))};
}

void check_heading(std::span<const std::string_view> fields) {
  if (fields.size() != 2 || lower_case(fields[0]) != magic)
    reject("a tuning table starts with '{} {}'", magic, version);
  if (fields[1] != version && fields[1] != version_with_blocking) {
    reject("the table has format {}, and this Sidelane reads formats {} and {}", fields[1], version,
           version_with_blocking);
  }
}

}  // namespace

std::vector<TuningRule> parse_overrides(std::string_view text) {
  std::vector<TuningRule> rules;
  for (const std::string_view entry : split(text, ",;")) {
    try {
      rules.push_back(parse_override(entry));
    } catch (const Error& error) {
      reject("SIDELANE_ALGORITHMS: in '{}': {}", entry, error.what());
    }
  }
  return rules;
}

std::vector<TuningRule> parse_tuning_table(std::string_view text, std::string_view file) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.find('\0') != std::string_view::npos)
    reject("{} is not UTF-8 text; if it is UTF-16, save it as UTF-8", file);

  std::vector<TuningRule> rules;
  bool has_heading = false;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    const std::vector<std::string_view> fields = split(line.substr(0, line.find('#')), " \t");
    if (fields.empty()) continue;
    try {
      std::exchange(has_heading, true) ? rules.push_back(parse_row(fields)) : check_heading(fields);
    } catch (const Error& error) {
      reject("{}, line {}: {}", file, number, error.what());
    }
  }
  if (!has_heading) reject("{} is empty; a tuning table starts with '{} {}'", file, magic, version);
  return rules;
}

std::string format_tuning_table(std::span<const TuningRule> rules) {
  const auto row = [](const auto&... fields) {
    return fmt::format("{:<21} {:<6} {:<6} {:<18} {:<19} {}\n", fields...);
  };
  const bool has_blocking = std::any_of(rules.begin(), rules.end(), [](const TuningRule& rule) {
    return rule.offloaded == Offloaded::blocking;
  });
  std::string text = fmt::format("{} {}\n", magic, has_blocking ? version_with_blocking : version) +
                     row("# collective", "ranks", "hosts", "bytes", "algorithm", "offload");
  for (const TuningRule& rule : rules) {
    text += row(traits(rule.collective).name, format_bounds(rule.ranks), format_bounds(rule.hosts),
                format_bounds(rule.bytes), rule.algorithm->name,
                offload_names.at(static_cast<std::size_t>(rule.offloaded.value())));
  }
  return text;
}

std::string read_tuning_file(const std::string& path) {
  constexpr std::size_t largest = 1 * MiB;
  std::ifstream file(path, std::ios::binary);
  std::string text(largest + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad())
    reject("cannot read the tuning table {}: {}", path, std::generic_category().message(errno));
  if (!file.eof()) reject("{} is over 1 MiB, and so no tuning table", path);
  text.resize(file.gcount());
  return text;
}

std::vector<TuningRule> rules_from_text(std::string_view overrides, std::string_view table) {
  std::vector<TuningRule> given = parse_overrides(overrides);
  if (!table.empty()) {
    for (const TuningRule& rule : parse_tuning_table(table, "rank 0's table")) given.push_back(rule);
  }
  return given;
}

}  // namespace sidelane::core
