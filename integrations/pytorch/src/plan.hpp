// One call of PyTorch's as calls of Sidelane's, with the tensors that those use and what is left to do
// afterwards.
#pragma once

#include <ATen/ATen.h>
#include <sidelane/calls.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <functional>
#include <list>
#include <vector>

namespace sidelane::pytorch {

using Tensors = std::vector<at::Tensor>;
using Lists = std::vector<Tensors>;

Tensors joined(const Lists& lists);

// Thrown for a call that only Gloo can make, or refuse in its own words.
struct LeftToGloo : std::exception {};

class Plan {
 public:
  struct Stage {
    Call call;
    std::function<void()> then;  // if set, it runs after this call, and the next call waits for it
  };
  using Stages = c10::SmallVector<Stage, 1>;
  // Tensors that lie anywhere, as the blocks of one buffer.
  struct Scattered {
    Output buffer;
    Blocks blocks;
  };

  // `name` is PyTorch's for the call. A group that `replaces_gloo` refuses all that Gloo refuses.
  Plan(const char* name, c10d::OpType kind, int rank, int size, bool replaces_gloo)
      : name(name), kind(kind), rank(rank), size(size), replaces_gloo(replaces_gloo) {}

  // Throws ValueError.
  template <class... Parts>
  void require(bool condition, const Parts&... complaint) const {
    TORCH_CHECK_VALUE(condition, "sidelane: ", name, ": ", complaint...);
  }
  void require_on_gloo(bool condition) const {
    if (replaces_gloo && !condition) throw LeftToGloo();
  }
  void require_shapes_on_gloo(const Tensors& list, const at::Tensor& like) const;
  template <class T>
  static const T& only(const std::vector<T>& list) {
    if (list.size() != 1) throw LeftToGloo();
    return list[0];
  }
  void require_rank(std::int64_t other, const char* role) const;
  void require_alike(const at::Tensor& a, const at::Tensor& b) const;
  static void require_dense(const at::Tensor& tensor);

  // Each gives a contiguous CPU tensor that lives as long as the plan: the one given if it can, and otherwise
  // a copy, which is made now if it is read, and copied back at the end if it is written. `type` is the
  // copy's.
  at::Tensor read(const at::Tensor& tensor, at::ScalarType type);
  at::Tensor write(const at::Tensor& tensor, at::ScalarType type);
  at::Tensor update(const at::Tensor& tensor, at::ScalarType type);
  at::Tensor read(const at::Tensor& tensor) { return read(tensor, tensor.scalar_type()); }
  at::Tensor write(const at::Tensor& tensor) { return write(tensor, tensor.scalar_type()); }
  // A copy also if it overlaps one of `outputs`.
  at::Tensor read_beside(const at::Tensor& tensor, at::TensorList outputs);
  at::Tensor scratch(at::IntArrayRef sizes, at::ScalarType type);
  // The tensors are contiguous. `type` is theirs, or Type::byte.
  Scattered scattered(at::TensorList tensors, Type type = Type::byte);

  void add(const Call& call, std::function<void()> then = {}) { stages.push_back({call, std::move(then)}); }
  // These run in the reverse order, so what is added for a copy runs before it is copied back.
  void afterwards(std::function<void()> action) { actions_.push_back(std::move(action)); }
  [[nodiscard]] bool has_work_afterwards() const;
  void finish();
  // "gloo:all_reduce", for the profiler and the flight recorder.
  [[nodiscard]] std::string title() const;
  // "all_reduce of float[2, 3] failed on rank 1: "
  [[nodiscard]] std::string failure(const std::string& cause) const;

  const char* name;
  c10d::OpType kind;
  int rank;
  int size;
  bool replaces_gloo;
  Stages stages;
  Tensors inputs;
  Lists results;

 private:
  c10::SmallVector<at::Tensor, 2> kept_;
  std::list<std::vector<Block>> blocks_;
  std::vector<std::function<void()>> actions_;
};

// For contiguous tensors.
Output bytes_of(const at::Tensor& tensor);
inline Input as_input(Output buffer) {
  const sidelane_buffer whole = buffer.divided({});
  return {whole.data, whole.count, static_cast<Type>(whole.type)};
}

}  // namespace sidelane::pytorch
