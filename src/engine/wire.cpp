#include "engine/wire.hpp"

#include "base/error.hpp"
#include "reduce/types.hpp"

namespace sidelane::core {

std::string Signature::text() const {
  if (static_cast<std::size_t>(collective) >= collective_count || op >= op_names.size() ||
      type >= type_traits.size()) {
    return "an unknown call";
  }
  const CollectiveTraits& kind = traits(collective);
  std::string text(kind.name);
  if (swaps_in_place != 0) text += " in place";
  if (bytes > 0) text += fmt::format(" of {} bytes", bytes);
  if (kind.reduces()) text += fmt::format(", {} on {}", op_names[op], type_traits[type].name);
  if (kind.rooted()) text += fmt::format(", root {}", root);
  return text;
}

}  // namespace sidelane::core
