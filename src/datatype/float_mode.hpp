// How a thread rounds. A reduction has a mode of its own, whichever thread runs it.
#pragma once

#include <cstdint>

namespace sidelane::core {

// In the same bits on all processors, since a DPU's may be another: the direction in the two lowest (nearest,
// down, up, toward zero), then whether tiny results become zero, then whether tiny operands do.
enum class FloatMode : std::uint8_t {
  of_this_thread = 16  // for a reduction that stays in its caller's thread, since reading the mode takes time
};

FloatMode current_float_mode();

// Sets a mode, without traps, until its scope ends.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode);
  FloatModeScope(const FloatModeScope&) = delete;
  ~FloatModeScope();

 private:
  std::uint64_t before_;
  bool has_changed_ = false;
};

}  // namespace sidelane::core
