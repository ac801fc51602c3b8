#pragma once

#include <cstdint>
#include <span>

#include "core/math/quaternion.hpp"

namespace zono::so3 {

/// Rows of an index, and the number that the caller knows each by.
template <Real T>
struct Rows {
  const Quaternion<T>* rotations;
  const std::uint32_t* numbers;
};

struct Stretch {
  std::uint32_t begin;
  std::uint32_t end;
};

/// The least `Found::key` among the stretches, and perhaps some rows before each: whole vectors
/// cost the host less than the branches that would spare them.
std::uint64_t least_key(const Rows<float>& rows, std::span<const Stretch> stretches,
                        const Quaternion<float>& centre);

}  // namespace zono::so3
