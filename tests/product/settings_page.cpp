// Keeps the table in docs/settings.md equal to the declarations.
//   settings_page check|write PAGE
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/settings.hpp"

namespace {

using namespace sidelane::core;

constexpr std::string_view heading = "| name | values | default | same on all ranks | meaning |\n";

std::string escaped(std::string_view text) {
  std::string cell;
  for (const char character : text) {
    if (character == '|') cell += '\\';
    cell += character;
  }
  return cell;
}

// In a list such as "a file, or -", what the user types is set as code and descriptions are not.
std::string values_cell(std::string_view values) {
  std::string cell;
  while (!values.empty()) {
    const std::size_t comma = std::min(values.find(", "), values.size());
    std::string_view value = values.substr(0, comma);
    values.remove_prefix(std::min(comma + 2, values.size()));
    if (!cell.empty()) cell += ", ";
    if (value.starts_with("or ")) {
      cell += "or ";
      value.remove_prefix(3);
    }
    cell += value.find(' ') == std::string_view::npos ? fmt::format("`{}`", value) : value;
  }
  return cell.empty() ? "none" : escaped(cell);
}

std::string table() {
  std::string text = std::string(heading) + "|---|---|---|---|---|\n";
  for (const SettingDeclaration& setting : setting_declarations()) {
    const bool alike = setting.scope == SettingDeclaration::Scope::all_ranks_alike;
    text += fmt::format("| `{}` | {} | {} | {} | {} |\n", setting.name, values_cell(setting.values),
                        values_cell(setting.default_value), alike ? "yes" : "no", escaped(setting.help));
  }
  return text;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view verb = argc == 3 ? argv[1] : "";
  if (verb != "check" && verb != "write") reject("usage: settings_page check|write PAGE");
  std::stringstream contents;
  contents << std::ifstream(argv[2]).rdbuf();
  std::string page = contents.str();
  const std::size_t start = page.find(heading);
  const std::size_t end = page.find("\n\n", start);
  if (end == std::string::npos) reject("{} has no table that starts with {}", argv[2], trim(heading));
  page.replace(start, end + 1 - start, table());
  if (page == contents.str()) return 0;
  if (verb == "check") reject("{} is stale; run: cmake --build build --target settings-page", argv[2]);
  if (!(std::ofstream(argv[2]) << page << std::flush)) reject("cannot write {}", argv[2]);
  return 0;
} catch (const std::exception& error) {
  say(error.what());
  return 1;
}
