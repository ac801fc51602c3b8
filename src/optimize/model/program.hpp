#pragma once

// Reads the text that Python's tracer and C++'s `Symbol` record. Each line makes a flat array:
//
//     name operands : integers
//
// Operands are the numbers of earlier lines, and the last line is the result. Beside the
// elementwise functions, which have NumPy's names, there are:
//
//     parameter : j            predictor : k            constant : offset size
//     parameters               data                     shared
//     integer_power a : k      take a indices           concatenate a b ...
//     view a : offset, then the extent and stride of each axis
//     sum a : before after     The extents of the axes on both sides. Also min, max and cumsum.
//     matmul a b : terms       interp x xp fp left right
//     convolve a kernel : mode, which is 0 for "full", 1 for "same" and 2 for "valid"

#include <string_view>
#include <vector>

#include "optimize/model/graph.hpp"

namespace zono::optimize {

struct Sized {
  Value value;
  index_t length;
};

/// What the names of a program's inputs stand for.
struct Inputs {
  index_t parameters = 0;
  index_t constants = 0;
  index_t data = 0;
  index_t shared = 0;
  std::vector<Sized> predictors{};

  /// Whether a quotient may become a product with a reciprocal, which its derivatives share.
  bool prefers_reciprocals = false;
};

/// Throws `std::invalid_argument` if the text is malformed, or reads beyond its inputs.
Sized read_program(Graph& graph, std::string_view text, const Inputs& inputs);

}  // namespace zono::optimize
