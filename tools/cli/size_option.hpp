#pragma once

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::cli {

// A size such as 64K. An error names the option.
inline std::uint64_t size_option(std::string_view name, const std::string& text) try {
  return core::parse_bytes(text);
} catch (const Error& error) {
  core::reject("{}: {}", name, error.what());
}

}  // namespace sidelane::cli
