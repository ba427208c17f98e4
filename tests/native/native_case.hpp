// One rank's buffers for a Case, and the public API's call on them.
#pragma once

#include <sidelane/sidelane.hpp>

#include "support/model.hpp"

namespace sidelane::test {

class NativeCase {
 public:
  NativeCase(const Case& model, int rank);

  [[nodiscard]] Call call();
  void reset() { receive_.values = before_; }
  // Also false if anything between or around the blocks has changed.
  [[nodiscard]] bool is_right() const;

 private:
  // In the v and w forms, the blocks lie in reverse order with gaps between them.
  struct Placed {
    Placed(const std::vector<Values>& contents, bool scattered, core::Form form);
    Values values;
    std::vector<Block> blocks;
  };
  NativeCase(const Case& model, int rank, const Case::Buffers& buffers);

  Case model_;
  bool in_place_;
  Placed send_;
  Placed receive_;
  Values before_;
  Values after_;
};

}  // namespace sidelane::test
