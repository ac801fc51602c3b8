// The words for a matrix that cannot be factored.

#include "core/runtime/text.hpp"
#include "sparse/factor/cholesky.hpp"

namespace zono::sparse {
namespace {

constexpr const char* kCure =
    ": regularize its block, by a small positive or negative diagonal of the block's own sign";

}  // namespace

NotPositiveDefiniteError diagonal_failure(const Symmetric& matrix, Decomposition decomposition,
                                          index_t member, index_t row) {
  const Shape index = matrix.index_of(member);
  const std::string entry = concatenate("A[", format_indices(joined(index, {row, row})), "]");
  return {decomposition == Decomposition::kLdl
              ? concatenate(matrix.name_of(member), " is not quasi-definite, since ", entry,
                            " is absent or zero", kCure)
              : concatenate(matrix.name_of(member), " is not positive definite: ", entry,
                            " is absent, zero or negative"),
          row, index};
}

NotPositiveDefiniteError indefinite(const Symmetric& matrix, Decomposition decomposition,
                                    index_t member, index_t row) {
  const std::string cause = concatenate("the rows connected to row ", row,
                                        " are indefinite or singular, to within rounding");
  return {decomposition == Decomposition::kLdl
              ? concatenate(matrix.name_of(member), " is not quasi-definite, since in one block ",
                            cause, kCure)
              : concatenate(matrix.name_of(member), " is not positive definite: ", cause),
          row, matrix.index_of(member)};
}

}  // namespace zono::sparse
