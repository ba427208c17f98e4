// Reading what people type.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sidelane::core {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// The non-empty parts between any of the separators.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string join(std::span<const std::string_view> words, std::string_view separator = ", ");

// The candidate with the smallest edit distance, ignoring case.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

// The index of `word`, ignoring case, outer spaces and '-' for '_'. The error names the nearest choice.
std::size_t parse_choice(std::string_view word, std::span<const std::string_view> choices);
bool parse_switch(std::string_view text);

// "4096", "64K", "64 kb", "1.5MiB". Every unit is a power of 1024.
std::uint64_t parse_bytes(std::string_view text);
std::string format_bytes(std::uint64_t bytes);

// "30", "2.5s", "500 ms", "10min", "1h".
std::chrono::nanoseconds parse_duration(std::string_view text);

// "rank 3", or "ranks 0-2, 5", cut short if it gets long.
std::string format_ranks(std::span<const int> ranks);

// For text from another process: all but printable ASCII becomes \xNN, so it cannot forge a line or drive a
// terminal.
std::string printable(std::string_view text, std::size_t most_letters = 1000);

}  // namespace sidelane::core
