#pragma once

#include "core/math/scalars.hpp"

namespace zono {

/// Adjacent threads of a GPU that share one item, so that they read its row together. On the host a
/// team is one thread.
class Team {
 public:
  /// Teams have 2^bits threads.
  ZONO_INLINE Team(index_t thread, int bits) : thread_(thread), bits_(bits) {}

  ZONO_INLINE static Team alone() { return {0, 0}; }

  ZONO_INLINE index_t item() const { return thread_ >> bits_; }
  ZONO_INLINE int size() const { return 1 << bits_; }
  ZONO_INLINE int rank() const { return static_cast<int>(thread_) & (size() - 1); }

  /// Afterwards each thread sees what the others have written.
  ZONO_INLINE void wait() const {
#ifdef __CUDA_ARCH__
    __syncwarp(lanes());
#endif
  }

  /// The value that the thread of this rank has.
  template <class T>
  ZONO_INLINE T from([[maybe_unused]] int rank, T value) const {
#ifdef __CUDA_ARCH__
    value = __shfl_sync(lanes(), value, rank, size());
#endif
    return value;
  }

  /// Replaces each value by its sum over the team.
  template <class Values>
  ZONO_INLINE void sum([[maybe_unused]] Values& values) const {
#ifdef __CUDA_ARCH__
    for (int distance = 1; distance < size(); distance *= 2) {
      ZONO_UNROLL
      for (auto& value : values) {
        value += __shfl_xor_sync(lanes(), value, distance);
      }
    }
#endif
  }

  template <Real T>
  ZONO_INLINE T greatest(T value) const {
#ifdef __CUDA_ARCH__
    for (int distance = 1; distance < size(); distance *= 2) {
      value = greater(value, __shfl_xor_sync(lanes(), value, distance));
    }
#endif
    return value;
  }

  template <class T>
  ZONO_INLINE T least(T value) const {
#ifdef __CUDA_ARCH__
    for (int distance = 1; distance < size(); distance *= 2) {
      value = lesser(value, __shfl_xor_sync(lanes(), value, distance));
    }
#endif
    return value;
  }

  /// A bit for each rank whose thread says yes.
  ZONO_INLINE unsigned vote(bool says_yes) const {
#ifdef __CUDA_ARCH__
    return (__ballot_sync(lanes(), says_yes) & lanes()) >> first_lane();
#else
    return says_yes ? 1U << rank() : 0;
#endif
  }

  /// The first thread alone calls `change()`, after the others' reads and before their next.
  template <class Change>
  ZONO_INLINE void once(const Change& change) const {
    wait();
    if (rank() == 0) {
      change();
    }
    wait();
  }

 private:
#ifdef __CUDACC__
  __device__ int first_lane() const { return (threadIdx.x - rank()) % 32; }
  __device__ unsigned lanes() const { return ~0U >> (32 - size()) << first_lane(); }
#endif

  index_t thread_;
  int bits_;
};

}  // namespace zono
