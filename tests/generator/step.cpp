#include "step.hpp"

#include <algorithm>
#include <array>
#include <sstream>
#include <stdexcept>

namespace generator {
namespace {

constexpr std::array known{
    "absent",    // this rank leaves the call out, and the others give it no data
    "again",     // once more at_exit, in an elf_destructor, or at_thread_exit
    "ahead",     // one rank makes all its calls while another waits for it in MPI_Recv
    "beside",    // messages go round the ring while the calls are under way
    "comm",      // self, or a slot that `make` has filled
    "copies",    // the same calls on this many copies of the communicator
    "count",     // elements in a block
    "form",      // blocking, nonblocking or persistent
    "how",       // the variant of make, ring, busy or window
    "in_place",  // MPI_IN_PLACE
    "late",      // this rank sleeps first
    "op",        // sum, max, xor, or own
    "poll",      // MPI_Test in reverse order, not MPI_Waitall
    "repeat",    // calls one after the other
    "rest",      // what follows the result of an in-place reduce-scatter must stay
    "room",      // a receiver has room for this many more elements
    "root",      // any number, modulo the size
    "round",     // up or down
    "slot",      // where `make` keeps its communicator
    "strided",   // gaps between the elements to send, to receive, or both
    "sync",      // a window's fence or lock
    "threads",   // this many make the calls at once
    "together",  // calls under way at once
    "type",      // char, int, long, float or double
    "whole",     // a block to send, to receive, or both is one element of a derived type
    "wildcard",  // MPI_ANY_SOURCE
};

}  // namespace

Step::Step(int position, const std::string& text) : position_(position), text_(text) {
  std::istringstream words(text);
  words >> name_;
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    const std::string option = word.substr(0, equals);
    if (std::find(known.begin(), known.end(), option) == known.end())
      throw std::runtime_error("no step has the option " + option);
    options_[option] = equals == std::string::npos ? "" : word.substr(equals + 1);
  }
}

std::string Step::word(const std::string& option, const std::string& otherwise) const {
  return has(option) ? options_.at(option) : otherwise;
}

int Step::number(const std::string& option, int otherwise) const {
  return has(option) ? std::stoi(options_.at(option)) : otherwise;
}

}  // namespace generator
