#include "cli/engine_commands.hpp"

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "remote/protocol/key.hpp"

namespace sidelane::cli {

void add_engine_commands(CLI::App& app) {
  CLI::App* info = app.add_subcommand(
      "info", "Show this host's providers, devices, cores and settings, and what would be chosen");
  info->footer(
      "Examples:\n  sidelane info\n  mpirun -n 1 sidelane info    # with a rank's cores and environment\n  "
      "sidelane info --routes -n 8 --hosts 4");
  const auto routes = std::make_shared<RoutesOptions>();
  CLI::Option* routes_flag = info->add_flag(
      "--routes", routes->is_wanted, "Show who runs each MPI collective and why, under the present settings");
  info->add_option("-n,--ranks", routes->ranks, "Ranks of the communicator")
      ->capture_default_str()
      ->check(CLI::Range(1, 1 << 23))
      ->needs(routes_flag);
  info->add_option("--hosts", routes->hosts, "Hosts that they are spread over")
      ->capture_default_str()
      ->check(CLI::Range(1, 1 << 23))
      ->needs(routes_flag);
  info->callback([routes] { routes->is_wanted ? show_routes(*routes) : show_info(); });

  const auto file = std::make_shared<std::string>();
  CLI::App* keygen = app.add_subcommand("keygen", "Make the key that admits ranks to a DPU's engine");
  keygen->add_option("file", *file, "By default ~/.config/sidelane/key")->envname("SIDELANE_KEY_FILE");
  keygen->footer(
      "It never replaces a key.\n\nExamples:\n  sidelane keygen\n  sidelane keygen /etc/sidelane/key");
  keygen->callback([file] {
    const std::filesystem::path path = core::Key::path_for(*file);
    core::Key::random().save(path);
    fmt::print("Wrote {}. Give each DPU and each user of it a copy, with mode 600.\n", path.string());
  });

  const auto options = std::make_shared<StatusOptions>();
  CLI::App* status =
      app.add_subcommand("status", "Show a DPU engine's jobs, operations in flight, bytes and memory");
  status->add_option("engine", options->engine, "HOST[:PORT] or +N[:PORT]; by default this host")
      ->envname("SIDELANE_DPU");
  status->add_option("-k,--key-file", options->key_file, "By default ~/.config/sidelane/key")
      ->envname("SIDELANE_KEY_FILE")
      ->type_name("FILE");
  status->add_flag("--json", options->as_json, "Print JSON");
  status->footer("Examples:\n  sidelane status dpu-07\n  sidelane status +100 --json");
  status->callback([options] { show_status(*options); });
}

}  // namespace sidelane::cli
