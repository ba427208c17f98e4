// Derives a program from a seed.
#pragma once

#include <cstdint>
#include <string>

namespace generator {

struct Wish {
  uint64_t seed;
  int steps;
  bool is_short;  // for a library that spins while ranks outnumber cores, where each call takes a time slice
};

std::string compose(const Wish& wish);

}  // namespace generator
