#pragma once

#include <string>

#include "optimize/model/plan.hpp"

namespace zono::optimize {

/// The statements that evaluate a plan, in the C that C++ and OpenCL share. They follow special.h,
/// and the text around them defines:
///
/// - real, zono_long, zono_reciprocal(a), and the arrays constants, shared, parameters, own, known,
///   y, sigma, buffer and output, as far as the plan has use for them.
/// - ZONO_EACH(type, i, size) starts a loop over this thread's share of the entries.
/// - ZONO_SYNC() waits for the threads that share a row, and shows them each other's writes.
/// - ZONO_SUM(parts, sums) adds an array over those threads, and gives all of them the sums.
/// - ZONO_RESULT(index, value) takes a result.
std::string print(const Plan& plan);

}  // namespace zono::optimize
