#pragma once

#include <array>

#include "core/math/scalars.hpp"

namespace zono::align {

struct Vector {
  double x;
  double y;
  double z;

  ZONO_INLINE double operator[](int axis) const {
    if (axis == 0) {
      return x;
    }
    return axis == 1 ? y : z;
  }
};

ZONO_INLINE Vector operator+(const Vector& a, const Vector& b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}

ZONO_INLINE Vector operator-(const Vector& a, const Vector& b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}

ZONO_INLINE Vector operator*(double factor, const Vector& a) {
  return {factor * a.x, factor * a.y, factor * a.z};
}

ZONO_INLINE double dot(const Vector& a, const Vector& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

ZONO_INLINE double squared_norm(const Vector& a) { return dot(a, a); }

ZONO_INLINE Vector cross(const Vector& a, const Vector& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// The bounds of some points.
struct Box {
  Vector low;
  Vector high;

  ZONO_INLINE void include(const Box& other) {
    low = {lesser(low.x, other.low.x), lesser(low.y, other.low.y), lesser(low.z, other.low.z)};
    high = {greater(high.x, other.high.x), greater(high.y, other.high.y),
            greater(high.z, other.high.z)};
  }

  ZONO_INLINE double squared_gap(const Vector& point) const {
    const Vector nearest = {lesser(greater(point.x, low.x), high.x),
                            lesser(greater(point.y, low.y), high.y),
                            lesser(greater(point.z, low.z), high.z)};
    return squared_norm(point - nearest);
  }
};

/// The axis of the entry that is greatest in magnitude.
ZONO_INLINE int main_axis(const Vector& a) {
  if (std::abs(a.x) >= std::abs(a.y) && std::abs(a.x) >= std::abs(a.z)) {
    return 0;
  }
  return std::abs(a.y) >= std::abs(a.z) ? 1 : 2;
}

struct Rotation {
  std::array<Vector, 3> rows;

  /// From the two parts of a quaternion of any length.
  ZONO_INLINE static Rotation of(const Vector& v, double w) {
    const double scale = 2 / (squared_norm(v) + w * w);
    const double rest = scale * w * w - 1;
    return {
        {Vector{rest, 0, 0} + scale * Vector{v.x * v.x, v.x * v.y - w * v.z, v.x * v.z + w * v.y},
         Vector{0, rest, 0} + scale * Vector{v.y * v.x + w * v.z, v.y * v.y, v.y * v.z - w * v.x},
         Vector{0, 0, rest} + scale * Vector{v.z * v.x - w * v.y, v.z * v.y + w * v.x, v.z * v.z}}};
  }

  ZONO_INLINE Vector operator*(const Vector& a) const {
    return {dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)};
  }

  ZONO_INLINE Rotation operator*(const Rotation& first) const {
    Rotation product;
    each<3>([&](int i) {
      product.rows[i] =
          rows[i].x * first.rows[0] + rows[i].y * first.rows[1] + rows[i].z * first.rows[2];
    });
    return product;
  }

  /// Of the angle that turns one into the other.
  ZONO_INLINE double cosine_to(const Rotation& other) const {
    double trace = 0;
    each<3>([&](int i) { trace += dot(rows[i], other.rows[i]); });
    return (trace - 1) / 2;
  }
};

struct Pose {
  Rotation rotation;
  Vector translation;

  ZONO_INLINE Vector operator*(const Vector& point) const { return rotation * point + translation; }
};

}  // namespace zono::align
