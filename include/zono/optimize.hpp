#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "zono/array.hpp"
#include "zono/context.hpp"
#include "zono/model.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono {

/// Source text did not compile. The message holds the compiler's log.
class ZONO_API CompileError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace zono

/// Many small minimisations at once, from function values alone.
///
/// A problem that goes wrong gets a `Status`, and the others go on. NaN from the objective counts
/// as infinity, and the objective never sees a point that is not finite or out of bounds. Views
/// have any strides and lie on the context's device. Wrong shapes and options throw
/// `std::invalid_argument`.
namespace zono::optimize {

enum class Method : std::uint8_t {
  kAuto,            ///< BFGS, and Chazan-Miranker from where that stalls.
  kChazanMiranker,  ///< n line searches at once. It copes with kinks.
  kBfgs,            ///< With central differences. It needs far fewer values on smooth problems.
  kBrent,           ///< For one variable within a bracket.
};

enum class Status : std::uint8_t {
  kConverged,
  kTargetReached,
  kOutOfIterations,
  kBadStart,      ///< `x0` or its value is not finite.
  kUnbounded,     ///< The value is minus infinity, or a variable passed 1e150 (1e30 in `float`).
  kStopped,       ///< By the callback.
  kStalled,       ///< Only with `kBfgs`, and in `curve_fit`.
  kUndetermined,  ///< In `curve_fit`: no step gains, but the data leave a parameter open.
};

struct Options {
  Method method = Method::kAuto;

  /// A step is small if it moves each variable by at most `xtol`, or gains at most `ftol`, both
  /// relative. By default they are 1e-8 and 1e-12, or in `float` 1e-5 and 1e-6.
  std::optional<double> xtol{};
  std::optional<double> ftol{};

  /// By default 1000 n.
  std::optional<index_t> maxiter{};

  /// A problem stops once its value is at most this.
  std::optional<double> target{};

  /// The first steps are `beta` / 10 of each variable's size.
  double beta = 1;

  /// In Chazan-Miranker, the most by which new vectors shrink in n iterations.
  double q = 0.1;

  /// Runs an `Objective` on this one of `opencl_devices()`. The context must be the host's.
  std::optional<int> opencl_device{};

  /// Beside the given start, tries this many minus one that are spread between finite bounds, and
  /// keeps the lowest result. It rules out a `Watch`.
  index_t starts = 1;
};

/// The batch axes of all but `shared` broadcast, to at most 2^31 - 1 problems.
template <Real T>
struct Problems {
  /// (..., n) with n up to 4096. For `kBrent`, (..., 2): the ends of each bracket, in any order.
  AnyView<const T> x0;

  /// (..., p), a row for each problem.
  std::optional<AnyView<const T>> data{};

  /// (s,), the same for all problems.
  std::optional<AnyView<const T>> shared{};

  /// They broadcast to (..., n), may be infinite, and are rounded inwards to `T`.
  std::optional<AnyView<const double>> lower{};
  std::optional<AnyView<const double>> upper{};
};

/// `x` is (..., n), or (...) for `kBrent`. The others are (...).
template <Real T>
struct Result {
  AnyView<T> x;
  AnyView<T> fun;
  AnyView<index_t> nit;
  AnyView<index_t> nfev;
  AnyView<index_t> status;
};

/// For each problem, its start and then each iteration. One that has finished repeats its last.
template <Real T>
struct History {
  Array<T, 3> x;
  Array<T, 2> fun;
};

/// Either of these keeps all problems in progress, and in step.
struct Watch {
  bool history = false;

  /// Runs after each iteration, with the result written so far. True stops all problems.
  std::function<bool()> callback{};
};

/// C text that is compiled together with the solver on first use, and cached in memory and on disk.
/// It defines `real objective(const real* x, int n, GLOBAL const real* data)`, with a fourth
/// parameter `GLOBAL const real* shared` if that is given.
struct Objective {
  std::string source;

  /// Instead of text, a model without predictors. The host then needs no compiler.
  Model model{};
};

/// Writes `values(k)` for each point `x(k, :)`, whose problem has the row `data(k, :)`. All three
/// are contiguous and lie on the context's device.
template <Real T>
using Callable = std::function<void(View<const T, 2> x, View<const T, 2> data, View<T, 1> values)>;

/// Throws `CompileError`, or `DeviceError` if the device has no compiler. The history is empty
/// unless it was asked for.
template <Real T>
ZONO_API History<T> minimize(const Context& context, const Objective& objective,
                             const Problems<T>& problems, const Result<T>& result,
                             const Options& options = {}, const Watch& watch = {});

/// One call of `objective` serves all unfinished problems. Its exceptions pass through.
template <Real T>
ZONO_API History<T> minimize(const Context& context, const Callable<T>& objective,
                             const Problems<T>& problems, const Result<T>& result,
                             const Options& options = {}, const Watch& watch = {});

/// Brent's method on the closed intervals in `problems.x0`.
template <Real T, class AnyObjective>
void minimize_scalar(const Context& context, const AnyObjective& objective,
                     const Problems<T>& problems, const Result<T>& result, Options options = {}) {
  options.method = Method::kBrent;
  minimize<T>(context, objective, problems, result, options);
}

/// A minimisation whose loop the caller owns. It copies the problems, and serves one thread at a
/// time. Use either `run`, or `ask` and `tell`.
template <Real T>
class ZONO_API Search {
 public:
  /// If `is_stepwise`, problems pause after their start and after each iteration.
  Search(const Context& context, const Problems<T>& problems, const Options& options = {},
         bool is_stepwise = false);

  /// Goes on until all problems have finished or paused.
  void run(const Context& context, const Objective& objective);

  /// How many points need values next; 0 once all problems have finished or paused.
  index_t ask(const Context& context);

  /// Writes those m points to `x`, (m, n) or for `kBrent` (m,), and their problems' rows to `data`.
  void points(const Context& context, const AnyView<T>& x,
              const std::optional<AnyView<T>>& data = {},
              const std::optional<AnyView<T>>& shared = {}) const;

  /// Takes their values, (m,).
  void tell(const Context& context, const AnyView<const T>& values);

  /// Lets paused problems make another iteration. Returns false if all have finished.
  bool resume();

  /// Once all problems have finished or paused. The paused count as stopped.
  void read(const Context& context, const Result<T>& result) const;

  /// At such a time, adds an entry to the history.
  void record(const Context& context);
  History<T> history(const Context& context) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The names of the OpenCL devices that this process can use. It loads their drivers.
ZONO_API std::vector<std::string> opencl_devices();

}  // namespace zono::optimize
