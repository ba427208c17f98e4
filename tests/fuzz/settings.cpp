// All that users type: settings, overrides, addresses and tuning tables.
#include "config/settings.hpp"
#include "base/error.hpp"
#include "config/tuning_table.hpp"
#include "transport/fabric/choice.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  using namespace sidelane::core;
  if (size == 0) return 0;
  const std::string text(reinterpret_cast<const char*>(data) + 1, size - 1);
  const auto declarations = setting_declarations();
  const std::size_t choice = data[0] % (declarations.size() + 3);
  if (choice == declarations.size()) {
    // What is written must be read as the same.
    const std::string table = format_tuning_table(parse_tuning_table("sidelane-tuning 1\n" + text, "fuzz"));
    try {
      if (format_tuning_table(parse_tuning_table(table, "fuzz")) != table) panic("a table has changed");
    } catch (const sidelane::Error& error) {
      panic(error.what());
    }
  } else if (choice == declarations.size() + 1) {
    parse_candidates(text);
  } else {
    const std::string entry =
        choice < declarations.size() ? fmt::format("{}={}", declarations[choice].name, text) : text;
    parse_overrides(Settings::parse(std::array{std::string_view(entry)}).algorithms);
  }
  return 0;
} catch (const sidelane::Error&) {
  return 0;
}
