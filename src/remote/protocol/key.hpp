// The secret that admits ranks to an engine. docs/networks.md defines its file.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string_view>

namespace sidelane::core {

class Key {
 public:
  using Bytes = std::array<std::byte, 32>;

  explicit Key(const Bytes& bytes) : bytes_(bytes) {}
  static Key random() { return Key(nonce()); }
  static Bytes nonce();

  // `setting` is SIDELANE_KEY_FILE, or empty.
  static std::filesystem::path path_for(std::string_view setting);
  static Key load(const std::filesystem::path& file);
  // Never replaces a file that holds anything.
  void save(const std::filesystem::path& file) const;

  [[nodiscard]] const Bytes& bytes() const { return bytes_; }
  // HMAC-SHA-256 of a purpose and data.
  [[nodiscard]] Bytes sign(std::string_view purpose, std::span<const std::byte> data) const;
  [[nodiscard]] bool verifies(std::span<const std::byte> mac, std::string_view purpose,
                              std::span<const std::byte> data) const;

 private:
  Bytes bytes_;
};

}  // namespace sidelane::core
