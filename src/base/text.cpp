#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (!trim(text.substr(0, end)).empty()) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string join(std::span<const std::string_view> words, std::string_view separator) {
  std::string text;
  for (const std::string_view word : words) text.append(text.empty() ? "" : separator).append(word);
  return text;
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const auto distance = [&](std::string_view other) {
    return edit_distance(lower_case(word), lower_case(other));
  };
  return *std::min_element(candidates.begin(), candidates.end(),
                           [&](auto a, auto b) { return distance(a) < distance(b); });
}

std::size_t parse_choice(std::string_view word, std::span<const std::string_view> choices) {
  std::string plain = lower_case(trim(word));
  std::replace(plain.begin(), plain.end(), '-', '_');
  const auto found = std::find(choices.begin(), choices.end(), plain);
  if (found == choices.end()) {
    reject("'{}' is not one of {}; did you mean '{}'?", trim(word), join(choices), nearest(plain, choices));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

bool parse_switch(std::string_view text) {
  static constexpr std::array<std::string_view, 8> words{"0", "1", "off", "on", "no", "yes", "false", "true"};
  return parse_choice(text, words) % 2 == 1;
}

std::uint64_t parse_bytes(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string unit = lower_case(trim({rest, text.end()}));
  std::string_view suffix = unit;
  if (const auto power = std::string_view("kmgt").find(unit[0]); power != std::string_view::npos) {
    number *= static_cast<double>(std::uint64_t{1024} << (10 * power));
    suffix.remove_prefix(suffix.substr(1) == "ib" || suffix.substr(1) == "i" ? 2 : 1);
  }
  if (error != std::errc{} || !(suffix.empty() || suffix == "b") || !(number >= 0 && number < 0x1p62)) {
    reject("'{}' is not a size; write it like 4096, 64K or 1MiB", text);
  }
  return static_cast<std::uint64_t>(number);
}

std::string format_bytes(std::uint64_t bytes) {
  static constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto number = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; number >= 1024; ++unit) number /= 1024;
  return fmt::format("{:.4g} {}", number, units[unit]);
}

std::chrono::nanoseconds parse_duration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 8> units{
      {{"", 1}, {"s", 1}, {"sec", 1}, {"seconds", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}}};
  constexpr double longest = 1e9;
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string unit = lower_case(trim({end, text.end()}));
  for (const auto& [name, factor] : units) {
    if (error == std::errc() && unit == name && number >= 0 && number * factor <= longest)
      return std::chrono::nanoseconds(std::llround(number * factor * 1e9));
  }
  reject("'{}' is not a time, such as 30, 2.5s, 500ms or 10min", text);
}

std::string format_ranks(std::span<const int> ranks) {
  constexpr std::size_t long_enough = 48;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    if (text.size() > long_enough) return fmt::format("{} and {} more", text, ranks.size() - first);
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    text += fmt::format("{}{}", first > 0 ? ", " : "", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
  }
  return text;
}

std::string printable(std::string_view text, std::size_t most_letters) {
  std::string result;
  for (const char letter : text.substr(0, most_letters)) {
    const auto code = static_cast<unsigned char>(letter);
    result += code >= ' ' && code <= '~' ? std::string(1, letter) : fmt::format("\\x{:02x}", code);
  }
  return text.size() > most_letters ? result + "..." : result;
}

}  // namespace sidelane::core
