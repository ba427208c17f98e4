#include "compose.hpp"

#include <algorithm>
#include <array>
#include <sstream>

#include "call.hpp"
#include "library.hpp"

namespace generator {
namespace {

constexpr std::array collectives{"barrier",
                                 "bcast",
                                 "gather",
                                 "gatherv",
                                 "scatter",
                                 "scatterv",
                                 "allgather",
                                 "allgatherv",
                                 "alltoall",
                                 "alltoallv",
                                 "alltoallw",
                                 "reduce",
                                 "allreduce",
                                 "reduce_scatter",
                                 "reduce_scatter_block",
                                 "scan",
                                 "exscan",
                                 "neighbor_allgather",
                                 "neighbor_allgatherv",
                                 "neighbor_alltoall",
                                 "neighbor_alltoallv",
                                 "neighbor_alltoallw"};
constexpr std::array reductions{"reduce", "allreduce", "reduce_scatter", "reduce_scatter_block",
                                "scan",   "exscan"};
constexpr std::array slots{"a", "b", "c"};

// All draws are in statements of their own or in chains of <<, whose order the language fixes.
class Composer {
 public:
  explicit Composer(const Wish& wish) : wish_(wish) {
    // Each program has only some of the habits. Otherwise all would need MPI_THREAD_MULTIPLE and end in an
    // exit handler, and a common fault would hide the rare ones.
    for (const auto habit :
         {&Composer::with_room, &Composer::far_ahead, &Composer::with_absent_rank, &Composer::in_threads,
          &Composer::in_threads_on_self, &Composer::busy, &Composer::at_the_end, &Composer::rounded,
          &Composer::with_rest, &Composer::repeated_sum, &Composer::on_copies, &Composer::forked})
      if (one_in(4)) habits_.push_back(habit);
  }

  std::string program() {
    for (int step = 0; step < wish_.steps; ++step) {
      const int draw = below(20);
      if (draw < 2)
        make();
      else if (draw < 3)
        ring();
      else if (draw < 4 && !has_threads())
        window();
      else if (draw < 10 && !habits_.empty())
        (this->*any(habits_))();
      else
        ordinary();
      text_ << '\n';
    }
    return text_.str();
  }

 private:
  int below(int limit) { return static_cast<int>(mix(mix(wish_.seed, ++draws_), 0) % limit); }
  bool one_in(int cases) { return below(cases) == 0; }
  template <class List>
  typename List::value_type any(const List& list) {
    return list[below(list.size())];
  }
  const char* any(std::initializer_list<const char*> words) { return words.begin()[below(words.size())]; }
  int calls(int most) { return 2 + below(wish_.is_short ? std::min(most, 12) : most); }

  // Over TCP, Open MPI 4.1 has no windows for MPI_THREAD_MULTIPLE.
  bool has_threads() const {
    return std::any_of(habits_.begin(), habits_.end(), [](auto habit) {
      return habit == &Composer::in_threads || habit == &Composer::in_threads_on_self;
    });
  }

  // Each power of two is as likely, and half of the counts are at or next to one, where routes change.
  int count(int bits) {
    const int power = 1 << below(bits + 1);
    return one_in(2) ? std::max(1, power + below(3) - 1) : power + below(power);
  }

  void add_comm() {
    if (one_in(2)) text_ << " comm=" << (one_in(12) ? "self" : any(slots));
  }
  void add_form() {
    if (one_in(2)) return;
    text_ << " form=" << any({"nonblocking", "nonblocking", "persistent"});
    if (one_in(3)) text_ << " poll";
  }
  void add_root(const std::string& name) {
    if (name == "bcast" || name == "reduce" || name.starts_with("gather") || name.starts_with("scatter"))
      text_ << " root=" << below(8);
  }
  void add_data(const std::string& name) {
    const std::string type = any({"char", "int", "long", "float", "double"});
    text_ << " type=" << type;
    if (is_reduction(name)) {
      if (one_in(2))
        text_ << " op=" << (type == "float" || type == "double" ? "max" : any({"max", "xor", "own"}));
    } else {
      if (one_in(4)) text_ << " strided=" << any({"send", "receive", "both"});
      // Open MPI chooses MPI_Allgatherv's algorithm by the size of each rank's own type.
      if (name != "allgatherv" && one_in(4)) text_ << " whole=" << any({"send", "receive", "both"});
    }
    if (name != "bcast" && !name.starts_with("neighbor") && one_in(3)) text_ << " in_place";
  }

  // Any collective in any form, with blocks of up to twice 2^bits elements.
  void collective(int bits) {
    const std::string name = any(collectives);
    text_ << name;
    if (name != "barrier") {
      text_ << " count=" << (one_in(16) ? 0 : count(bits));
      add_data(name);
    }
    add_root(name);
    add_form();
  }

  void float_sum(int bits) {
    const std::string name = any(reductions);
    text_ << name << " count=" << 8 + count(bits) << " type=" << any({"float", "double"});
    if (one_in(3)) text_ << " in_place";
    add_root(name);
    add_form();
    add_comm();
  }

  void ordinary() {
    const bool is_large = one_in(4);
    collective(is_large ? 18 : 12);
    add_comm();
    if (one_in(3)) text_ << " repeat=" << calls(is_large ? 2 : 40);
    if (!is_large && one_in(4)) text_ << " together=" << 2 + below(wish_.is_short ? 2 : 8);
    if (one_in(8)) text_ << " beside";
    if (one_in(8)) text_ << " late=" << below(8);
  }

  void make() {
    text_ << "make slot=" << any(slots) << " how="
          << any({"dup", "idup", "reverse", "interleave", "odd_even", "without_first", "host", "group"});
    add_comm();
  }

  void ring() {
    text_ << "ring count=" << count(18) << " how=" << any({"isend", "issend", "bsend"});
    if (one_in(2)) text_ << " wildcard";
    add_comm();
  }

  void window() {
    text_ << "window count=" << count(15) << " how=" << any({"put", "get", "accumulate"})
          << " sync=" << any({"fence", "lock"});
    add_comm();
  }

  void with_room() {
    const std::string name =
        any({forgives_room_in_bcast ? "bcast" : "scatterv", "gather", "gatherv", "scatter", "scatterv"});
    if (name == "bcast" && one_in(2)) {
      text_ << "bcast count=" << 8 + below(12) << " room=" << 1 + below(12) << " type=char";
    } else {
      // Open MPI cuts a long gather into pieces by its room.
      const int bits = name == "gather" || one_in(2) ? 6 : 15;
      text_ << name << " count=" << count(bits) << " room=" << count(bits)
            << " type=" << any({"char", "int", "double"});
    }
    add_root(name);
    add_form();
    add_comm();
  }

  // The libraries allow this only for what they send eagerly: many short calls, or one of middling size.
  void far_ahead() {
    const std::string name = any({"bcast", "scatter", "scatterv", "gather", "gatherv", "reduce"});
    text_ << name << " ahead";
    if (one_in(4))
      text_ << " count=" << count(7);
    else
      text_ << " count=" << count(2) << " repeat=" << 8 + calls(100);
    add_root(name);
    add_comm();
  }

  void with_absent_rank() {
    const std::string name = any({"bcast", "gather", "scatter", "allgather", "alltoall", "reduce",
                                  forgives_absence_from_allreduce ? "allreduce" : "reduce"});
    text_ << name << " absent=" << below(8);
    add_root(name);
    add_comm();
  }

  void in_threads() {
    collective(12);
    text_ << " threads=" << 2 + below(2) << " repeat=" << calls(wish_.is_short ? 2 : 20);
    if (one_in(2)) text_ << " comm=" << any(slots);
  }

  void in_threads_on_self() {
    text_ << any({"barrier", "bcast", "allreduce", "reduce", "allgather", "alltoall"})
          << " count=" << count(8) << " comm=self threads=" << 2 + below(3)
          << " repeat=" << 500 + below(2000);
  }

  void busy() {
    text_ << "busy count=" << count(13)
          << " how=" << any({"isend", "issend", "bsend", has_threads() ? "issend" : "get"});
    add_comm();
  }

  void at_the_end() {
    // Reductions need scratch space, which is what may die too soon.
    if (one_in(2)) {
      float_sum(16);
    } else {
      collective(16);
      add_comm();
    }
    text_ << " again=" << any({"at_exit", "elf_destructor", "at_thread_exit"});
  }

  void rounded() {
    float_sum(16);
    text_ << " round=" << any({"up", "down"});
  }

  // With under 8 bytes in all, Open MPI itself writes into the rest.
  void with_rest() {
    text_ << any({"reduce_scatter", "reduce_scatter_block"}) << " count=" << 3 + count(14)
          << " in_place rest";
    add_form();
    add_comm();
  }

  void repeated_sum() {
    float_sum(13);
    text_ << " repeat=" << 10 + calls(60);
  }

  void on_copies() {
    float_sum(8);
    text_ << " copies=" << calls(one_in(2) ? 400 : 20);
  }

  void forked() { text_ << "fork count=" << count(18); }

  Wish wish_;
  uint64_t draws_ = 0;
  std::vector<void (Composer::*)()> habits_;
  std::ostringstream text_;
};

}  // namespace

std::string compose(const Wish& wish) { return Composer(wish).program(); }

}  // namespace generator
