#include "engine/operation.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {

void TeamState::rename(std::string name) {
  const std::lock_guard lock(mutex_);
  name_ = std::move(name);
}

std::string TeamState::name() const {
  if (const std::lock_guard lock(mutex_); !name_.empty()) return printable(name_);
  std::vector<int> ranks;
  for (const Peer peer : *peers) ranks.push_back(static_cast<int>(peer));
  return fmt::format("the communicator of the job's {}", format_ranks(ranks));
}

std::string Descriptor::place() const {
  return fmt::format("on {}, {} number {}", team->name(), persistent ? "start" : "sequence",
                     sequence.number + 1);
}

void Listener::on_note(const Operation* about, const std::string& text) {
  if (about == nullptr || !about->team) return say(text);
  const std::string_view function =
      about->function != nullptr ? about->function : traits(about->shape.collective).name;
  say(fmt::format("{} {}: {}", function, about->place(), text));
}

}  // namespace sidelane::core
