#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bench/common/results.hpp"

namespace sidelane::bench {
namespace {

constexpr int panel_width = 400;
constexpr int panel_height = 270;
constexpr int heading_height = 56;
constexpr std::array colors{"#c8553d", "#1f6fb2"};
constexpr double smallest_shown = 0.1;

std::string text(double x, double y, std::string_view anchor, std::string_view words,
                 std::string_view color = "#222") {
  std::string escaped;
  for (const char c : words) escaped += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : std::string(1, c));
  return fmt::format("<text x='{:.0f}' y='{:.0f}' text-anchor='{}' fill='{}'>{}</text>\n", x, y, anchor,
                     color, escaped);
}

std::vector<std::string> distinct(const std::vector<Row>& rows, std::string Row::*field) {
  std::vector<std::string> values;
  for (const Row& row : rows) {
    if (std::find(values.begin(), values.end(), row.*field) == values.end()) values.push_back(row.*field);
  }
  return values;
}

// `rows` are one subject's, in the order of their sizes.
std::string draw_panel(const std::vector<Row>& rows, std::size_t column, std::string_view key) {
  constexpr double left = 62;
  constexpr double right = panel_width - 34;
  constexpr double top = 26;
  constexpr double bottom = panel_height - 34;
  const auto decade = [&](const Row& row) {
    return std::log10(std::max(row.values[column], smallest_shown));
  };
  const auto octave = [](const Row& row) { return std::log2(std::max(static_cast<double>(row.bytes), 1.0)); };
  const auto [least, most] =
      std::minmax_element(rows.begin(), rows.end(), [&](auto& a, auto& b) { return decade(a) < decade(b); });
  const auto low = static_cast<int>(std::floor(decade(*least)));
  const int high = std::max(static_cast<int>(std::ceil(decade(*most))), low + 1);
  const double octaves = std::max(octave(rows.back()) - octave(rows.front()), 1.0);
  const auto x = [&](const Row& row) {
    return left + (octave(row) - octave(rows.front())) / octaves * (right - left);
  };
  const auto y = [&](double value) { return bottom - (value - low) / (high - low) * (bottom - top); };

  std::string svg =
      text((left + right) / 2, 14, "middle", rows[0].subject + ": " + core::join(core::split(key, "_"), " "));
  for (int power = low; power <= high; ++power) {
    svg += fmt::format("<path d='M{} {:.0f}H{}' stroke='#ddd'/>\n", left, y(power), right);
    svg += text(left - 8, y(power) + 4, "end", fmt::format("{:.9g}", std::pow(10, power)));
  }
  double labelled = -panel_width;
  for (const Row& row : rows) {
    if (x(row) - labelled > 52)
      svg += text(labelled = x(row), bottom + 18, "middle", core::format_bytes(row.bytes));
  }
  const std::vector<std::string> contenders = distinct(rows, &Row::contender);
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    std::string points;
    for (const Row& row : rows) {
      if (row.contender != contenders[i]) continue;
      points += fmt::format("{:.1f},{:.1f} ", x(row), y(decade(row)));
      svg += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x(row), y(decade(row)),
                         colors.at(i));
    }
    svg += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n", points,
                       colors.at(i));
  }
  return svg;
}

}  // namespace

std::string draw_svg(std::string_view title, const std::vector<Column>& columns,
                     const std::vector<Row>& rows) {
  std::string body = text(12, 20, "start", title);
  const std::vector<std::string> contenders = distinct(rows, &Row::contender);
  for (std::size_t i = 0; i < contenders.size(); ++i)
    body += text(12 + 100.0 * i, 40, "start", "● " + contenders[i], colors.at(i));
  int width = 0;
  int height = heading_height;
  for (const std::string& subject : distinct(rows, &Row::subject)) {
    std::vector<Row> own = rows;
    std::erase_if(own, [&](const Row& row) { return row.subject != subject; });
    width = 0;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (!columns[column].is_plotted) continue;
      body += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", width, height,
                          draw_panel(own, column, columns[column].key));
      width += panel_width;
    }
    height += panel_height;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' font-family='sans-serif' "
      "font-size='12'>\n"
      "<rect width='{0}' height='{1}' fill='white'/>\n{2}</svg>\n",
      width, height, body);
}

}  // namespace sidelane::bench
