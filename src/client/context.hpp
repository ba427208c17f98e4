// One rank's share of a job: its settings, its engine and the team of all ranks.
#pragma once

#include <memory>

#include "base/bootstrap.hpp"
#include "base/settings.hpp"
#include "client/team.hpp"
#include "engine/placement.hpp"

namespace sidelane::core {

struct Configuration : Settings {
  Selection selection;
};

// Collective. Throws on all ranks if a value is bad on any or if they differ. Unknown names get a warning.
Configuration agree_on_settings(const Bootstrap& bootstrap);

class Context {
 public:
  // Collective.
  Context(const Bootstrap& bootstrap, const Configuration& settings);

  Placement& engine() { return *engine_; }
  Team& world() { return world_; }

  // Hands over a described operation, with its id set.
  void post(Operation& operation, Placement::Caller caller, Operation* after = nullptr);

 private:
  std::unique_ptr<Placement> engine_;
  Team world_;
};

// Completes the description of a call in place, whose send side has been left out, and checks what a rank can
// check alone. The names are those of the caller's arguments.
void complete_shape(Shape& shape, const Topology& team, std::string_view send_name,
                    std::string_view receive_name);

}  // namespace sidelane::core
