#pragma once

#include <concepts>
#include <cstdint>
#include <vector>

#define ZONO_API __attribute__((visibility("default")))

#ifdef __CUDACC__
#define ZONO_HOST_DEVICE __host__ __device__
#else
#define ZONO_HOST_DEVICE
#endif

namespace zono {

/// Sizes, indices and strides.
using index_t = std::int64_t;

/// The extents of an array whose rank is known only at run time.
using Shape = std::vector<index_t>;

/// The types that Zono computes in.
template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

/// The types of indices in arrays.
template <class T>
concept Integer = std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t>;

/// The types that arrays hold.
template <class T>
concept Element = Real<T> || Integer<T> || std::same_as<T, bool>;

}  // namespace zono
