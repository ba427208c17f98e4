// For the libraries that stand in for libfabric: each object is the real library's, with some entries of its
// tables of operations replaced.
#pragma once

#include <dlfcn.h>

#include <deque>
#include <mutex>

namespace stand_in {

struct Card;

inline void* const real_library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
#define REAL(function, version) \
  reinterpret_cast<decltype(&(function))>(dlvsym(real_library, #function, version))

// It is never freed, as nothing says when the real library has done with a table.
template <class T>
T& keep(T value) {
  static std::mutex mutex;
  static auto& all = *new std::deque<T>;
  const std::lock_guard lock(mutex);
  return all.emplace_back(std::move(value));
}

template <class Operations>
struct Table {
  Operations own;  // first, so that an object's pointer leads here
  Operations* real;
  Card* card;
};

template <class Operations>
Operations& replace(Operations*& table, Card* card) {
  return *(table = &keep(Table<Operations>{*table, table, card}).own);
}

template <class Operations>
Table<Operations>& behind(Operations* table) {
  return *reinterpret_cast<Table<Operations>*>(table);
}

}  // namespace stand_in
