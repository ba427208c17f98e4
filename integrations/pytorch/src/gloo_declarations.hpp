// PyTorch installs ProcessGroupGloo.hpp, but not the headers of Gloo that it includes. The build puts this in
// their place. The group holds these types only by pointer, and its library exports the two functions.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace gloo {

class [[gnu::visibility("default")]] Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
  [[nodiscard]] std::chrono::milliseconds getTimeout() const;
};

namespace transport {
class [[gnu::visibility("default")]] Device;
class [[gnu::visibility("default")]] UnboundBuffer{};
}  // namespace transport

namespace rendezvous {
class [[gnu::visibility("default")]] Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
