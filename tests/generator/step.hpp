// A program is a list of steps. Each is a name, and then options such as `count=64`. Any step and any option
// may be left out, and the rest is still a program, which is what lets a failure be shrunk.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace generator {

class Step {
 public:
  // Throws for an option that no step has.
  Step(int position, const std::string& text);

  int position() const { return position_; }
  const std::string& text() const { return text_; }
  const std::string& name() const { return name_; }
  bool has(const std::string& option) const { return options_.contains(option); }
  std::string word(const std::string& option, const std::string& otherwise = "") const;
  int number(const std::string& option, int otherwise = 0) const;

 private:
  int position_;
  std::string text_;
  std::string name_;
  std::map<std::string, std::string> options_;
};

// The same numbers on every machine, which the standard's distributions do not promise.
constexpr uint64_t mix(uint64_t first, uint64_t second) {
  uint64_t bits = (first + 0x632be59bd9b4e019) * 0x9e3779b97f4a7c15 + second;
  bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
  return bits ^ bits >> 29;
}

}  // namespace generator
