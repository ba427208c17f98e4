#include "remote/protocol/key.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view format_name = "sidelane-key";
constexpr std::string_view format_version = "1";

void start_sodium() {
  if (sodium_init() < 0) fail(SIDELANE_UNAVAILABLE, "libsodium cannot start");
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string read_private_file(const fs::path& file) {
  const int number = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (number < 0) {
    fail(SIDELANE_UNAVAILABLE,
         "cannot read the key {}: {}; sidelane keygen makes one, and SIDELANE_KEY_FILE names another",
         file.string(), error_text(errno));
  }
  const FileDescriptor opened(number, "open");
  struct stat facts {};
  if (fstat(number, &facts) != 0 || !S_ISREG(facts.st_mode))
    reject("the key {} is not a file", file.string());
  // systemd grants a service its credentials by an access list, which shows in the group's bits.
  const bool is_credential =
      !variable("CREDENTIALS_DIRECTORY").empty() && file.parent_path() == variable("CREDENTIALS_DIRECTORY");
  if ((facts.st_mode & (is_credential ? S_IRWXO : S_IRWXG | S_IRWXO)) != 0)
    reject("other users have access to the key {0}; run chmod 600 {0}", file.string());
  std::string text(4096, '\0');
  const ssize_t bytes = read(number, text.data(), text.size());
  if (bytes < 0) fail_system_call("cannot read the key " + file.string());
  text.resize(bytes);
  return text;
}

}  // namespace

Key::Bytes Key::nonce() {
  start_sodium();
  Bytes bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  return bytes;
}

fs::path Key::path_for(std::string_view setting) {
  const passwd* user = variable("HOME").empty() ? getpwuid(geteuid()) : nullptr;
  const fs::path home = user != nullptr ? user->pw_dir : variable("HOME");
  if (setting.starts_with("~/")) return home / setting.substr(2);
  return setting.empty() ? home / ".config/sidelane/key" : fs::path(setting);
}

Key Key::load(const fs::path& file) {
  start_sodium();
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::string contents = read_private_file(file);
  const std::string_view text =
      std::string_view(contents).substr(contents.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  const auto words = split(text, " \t\r\n");
  if (words.size() < 2 || words[0] != format_name)
    reject("{} is not a key: it does not start with '{} {}'; sidelane keygen makes one", file.string(),
           format_name, format_version);
  if (words[1] != format_version) {
    reject("the key {} has format {}, and this Sidelane reads format {}", file.string(),
           printable(words[1], 10), format_version);
  }
  Bytes bytes{};
  std::size_t length = 0;
  if (words.size() != 3 ||
      sodium_hex2bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), words[2].data(),
                     words[2].size(), nullptr, &length, nullptr) != 0 ||
      length != bytes.size()) {
    reject("the key {} is damaged: its first line must be followed by 64 hexadecimal digits and nothing else",
           file.string());
  }
  return Key(bytes);
}

void Key::save(const fs::path& file) const {
  std::array<char, 2 * sizeof(Bytes) + 1> digits{};
  sodium_bin2hex(digits.data(), digits.size(), reinterpret_cast<const unsigned char*>(bytes_.data()),
                 bytes_.size());
  const std::string text = fmt::format("{} {}\n{}\n", format_name, format_version, digits.data());
  const std::string what = "cannot write " + file.string();

  std::error_code ignored;  // open() will say what is wrong
  fs::create_directories(file.parent_path(), ignored);
  // An empty file, such as mktemp leaves, is replaced and not filled: someone may have it open.
  if (fs::is_regular_file(fs::symlink_status(file, ignored)) && fs::is_empty(file, ignored))
    fs::remove(file, ignored);
  const int number = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (number < 0 && errno == EEXIST)
    reject("{} exists, and is left as it is; remove it to make a new key", file.string());
  const FileDescriptor created(number, what.c_str());
  if (write(number, text.data(), text.size()) == std::ssize(text) && fsync(number) == 0) return;
  const int error = errno;
  fs::remove(file, ignored);
  fail(SIDELANE_UNAVAILABLE, "{}: {}", what, error_text(error));
}

Key::Bytes Key::sign(std::string_view purpose, std::span<const std::byte> data) const {
  const auto raw = [](const auto* pointer) { return reinterpret_cast<const unsigned char*>(pointer); };
  const std::string label = fmt::format("sidelane {}\n", purpose);
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, raw(bytes_.data()), bytes_.size());
  crypto_auth_hmacsha256_update(&state, raw(label.data()), label.size());
  crypto_auth_hmacsha256_update(&state, raw(data.data()), data.size());
  Bytes mac{};
  crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char*>(mac.data()));
  return mac;
}

bool Key::verifies(std::span<const std::byte> mac, std::string_view purpose,
                   std::span<const std::byte> data) const {
  return mac.size() == sizeof(Bytes) &&
         sodium_memcmp(mac.data(), sign(purpose, data).data(), mac.size()) == 0;
}

}  // namespace sidelane::core
