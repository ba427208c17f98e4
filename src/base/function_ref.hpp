#pragma once

#include <type_traits>
#include <utility>

namespace sidelane::core {

// A callable that the callee uses and does not keep. Unlike std::function, it never allocates.
template <class Signature>
class FunctionRef;

template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
  requires std::is_invocable_r_v<Result, const Callable&, Args...> FunctionRef(const Callable& callable)
      : callable_(&callable), invoke_([](const void* self, Args... args) -> Result {
          return (*static_cast<const Callable*>(self))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace sidelane::core
