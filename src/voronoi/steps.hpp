#pragma once

// What each public function does for one matrix. cpu/ and cuda/ run this over a batch.

#include <cmath>

#include "core/call/check.hpp"
#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "voronoi/solve.hpp"

namespace zono::voronoi {

/// A contiguous batch of matrices, and the checks on it.
template <Real T>
struct Matrices {
  Input<T> input;
  index_t count;
  bool is_packed;
  Check symmetric;
  Check definite;
  Check in_range;
};

template <Real T>
struct Decompose {
  T* weights;
  std::int32_t* offsets;

  template <int d, class Writer>
  ZONO_INLINE void operator()(const Atlas<d>& atlas, const Solution<d>& solution,
                              const Writer& writer) const {
    std::array<T, kSlots<d>> rounded;
    each<kSlots<d>>([&](int k) { rounded[k] = static_cast<T>(solution.weights[k]); });
    writer.write(weights, rounded);
    writer.write(offsets, stencil(atlas, solution));
  }
};

template <Real T>
struct Reduce {
  std::int32_t* basis;
  std::int64_t* vertex;
  T* objective;
  Check overflow;

  template <int d, class Writer>
  ZONO_INLINE void operator()(const Solution<d>& solution, const Writer& writer) const {
    double sum = 0;
    each<kSlots<d>>([&](int k) { sum += solution.weights[k]; });
    const auto rounded = static_cast<T>(2 * sum);
    if (!std::isfinite(rounded)) {
      overflow.fail(writer.row());
    }
    writer.write(basis, dual(solution.offsets).entries);
    writer.write(vertex, std::array{std::int64_t{solution.form}});
    writer.write(objective, std::array{rounded});
  }
};

template <Real T>
struct PullBack {
  Input<T> grad;
  T* d_matrices;
  bool is_packed;
  Check overflow;

  template <int d, class Writer>
  ZONO_INLINE void operator()(const Solution<d>& solution, const Writer& writer) const {
    std::array<double, kSlots<d>> of_weights;
    each<kSlots<d>>([&](int k) {
      const index_t index = writer.row() * kSlots<d> + k;
      of_weights[k] = grad.data[index];
      if (!std::isfinite(of_weights[k])) {
        grad.check.fail(index);
      }
      of_weights[k] = solution.verdict == Verdict::kSolved ? of_weights[k] : kNan<double>;
    });
    const Symmetric<double, d> of_matrix = pull_back(solution, of_weights);

    Symmetric<T, d> packed;
    Matrix<T, d> full;
    bool is_finite = true;
    each_in_triangle<d>([&](int i, int j) {
      packed(i, j) = static_cast<T>(is_packed && i != j ? 2 * of_matrix(i, j) : of_matrix(i, j));
      full(i, j) = full(j, i) = packed(i, j);
      is_finite &= std::isfinite(packed(i, j));
    });
    if (!is_finite) {
      overflow.fail(writer.row());
    }
    is_packed ? writer.write(d_matrices, packed.entries) : writer.write(d_matrices, full.entries);
  }
};

/// Those whose pointers are null are left out. One kernel for all three compiles three times as
/// fast.
template <Real T>
struct Outputs {
  Decompose<T> decompose{};
  Reduce<T> reduce{};
  PullBack<T> pull_back{};
};

template <Real T, int d>
struct SolveMatrix {
  static constexpr int kRowBytes =
      std::max(sizeof(std::int32_t) * kSlots<d> * d, sizeof(double) * kSlots<d>);

  Matrices<T> matrices;
  Outputs<T> outputs;
  const Atlas<d>* atlas;

  template <class Writer>
  ZONO_INLINE void operator()(const Writer& writer) const {
    write(solution_of(writer.row()), writer);
  }

  ZONO_INLINE Solution<d> solution_of(index_t row) const {
    Solution<d> solution = solve(*atlas, read(row));
    if (solution.verdict != Verdict::kSolved) [[unlikely]] {
      report(row, solution.verdict);
      each<kSlots<d>>([&](int k) { solution.weights[k] = kNan<double>; });
    }
    return solution;
  }

  template <class Writer>
  ZONO_INLINE void write(const Solution<d>& solution, const Writer& writer) const {
    if (outputs.decompose.weights != nullptr) {
      outputs.decompose(*atlas, solution, writer);
    }
    if (outputs.reduce.basis != nullptr) {
      outputs.reduce(solution, writer);
    }
    if (outputs.pull_back.d_matrices != nullptr) {
      outputs.pull_back(solution, writer);
    }
  }

  /// The function (i, j) that reads the entries of a matrix that is not packed.
  ZONO_INLINE auto entries_of(index_t index) const {
    return [entries = matrices.input.data + index * d * d](int i, int j) {
      return entries[i * d + j];
    };
  }

  ZONO_INLINE Symmetric<double, d> read(index_t index) const {
    Symmetric<double, d> matrix;
    if (matrices.is_packed) {
      const T* entries = matrices.input.data + index * kTriangle<d>;
      each<kTriangle<d>>([&](int k) { matrix.entries[k] = entries[k]; });
    } else {
      matrix = symmetric_part<d>(entries_of(index));
      if (!is_nearly_symmetric<d>(entries_of(index))) [[unlikely]] {
        matrices.symmetric.fail(index);
        matrix(0, 0) = kNan<double>;
      }
    }
    return matrix;
  }

  /// An entry that is not finite makes a matrix seem indefinite, so only then is it looked for.
  ZONO_INLINE void report(index_t index, Verdict verdict) const {
    const int size = matrices.is_packed ? kTriangle<d> : d * d;
    for (index_t k = index * size; k < (index + 1) * size; ++k) {
      if (!std::isfinite(matrices.input.data[k])) {
        matrices.input.check.fail(k);
      }
    }
    (verdict == Verdict::kOutOfRange ? matrices.in_range : matrices.definite).fail(index);
  }
};

template <Real T, int d>
void run(const CpuBackend& cpu, const SolveMatrix<T, d>& solve);

template <Real T, int d>
void run(const CudaBackend& gpu, const SolveMatrix<T, d>& solve);

}  // namespace zono::voronoi
