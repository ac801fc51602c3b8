// Levenberg-Marquardt for one curve, as a trust-region method (More, 1978) with an active set for
// bounds. It sees the curve only through the totals of job.h.
//
// The files of this folder make the body of `LevenbergMarquardt<real, Stored, kSize>`, where
// `kSize` is the number of parameters, or 0 to take that from the job. The text around them
// defines:
//
// - zono_long, ZONO_FUNCTION, and ZONO_UNROLLED before a loop over the parameters.
// - ZONO_UNROLLED_IF_FEW and ZONO_BULKY, for a loop and a function whose copies would take long to
//   compile if there are many parameters, and ZONO_UNROLLED_IN_FACTOR for those over the factor.
// - For normal numbers: zono_inverse(a) to a few units in the last place, and zono_root(a) to five
//   digits.
// - zono_add(counter, amount): atomic, and gives the count before.

// NOLINTBEGIN(bugprone-macro-parentheses): they declare the index.
#define ZONO_FOR(index, begin, end) \
  ZONO_UNROLLED for (int index = (begin); (index) < (end); ++(index))
#define ZONO_EACH_UP_TO(index, last) \
  ZONO_UNROLLED_IF_FEW for (int index = 0; (index) <= (last); ++(index))
#define ZONO_EACH_PIVOT(index, end) \
  ZONO_UNROLLED_IN_FACTOR for (int index = 0; (index) < (end); ++(index))
#define ZONO_EACH_PARAMETER(index) ZONO_EACH_UP_TO(index, n() - 1)
// NOLINTEND(bugprone-macro-parentheses)

static constexpr int kMost = kSize > 0 ? kSize : 64;
static constexpr int kTriangle = kMost * (kMost + 1) / 2;

public:
using Job = FitJob<Stored>;

/// The parameters to evaluate next, then `f_scale` and the floor of the means.
real trial[kMost + 2];

/// Where the caller leaves that evaluation.
real totals[kGradientTotal + kMost + kTriangle];

ZONO_FUNCTION unsigned curve() const { return curve_; }

ZONO_FUNCTION void begin(const Job& job, unsigned curve) {
  n_ = job.n;
  curve_ = curve;
  const bool is_first = job.curves == nullptr;
  const Stored* start = is_first ? job.starts.row(curve) : job.x + zono_long{curve} * n();
  iterations_ = is_first ? 0 : job.nit[curve];
  evaluations_ = is_first ? 0 : job.nfev[curve];
  is_start_ = true;
  is_corrected_ = false;
  idle_ = 0;
  fixed_ = 0;
  ZONO_EACH_PARAMETER(j) {
    const real given = start[j];
    x_[j] = trial[j] = is_finite(given) ? clipped(job, j, given) : given;
    scale_[j] = 0;
    fixed_ |= lower(job, j) == upper(job, j) ? bit(j) : 0;
  }
  trial[n()] = static_cast<real>(job.f_scale);
  trial[n() + 1] = static_cast<real>(job.stage <= kFlooredStage ? 1e-3 : 1e-15);
}

/// Takes the totals. Returns false once it has written the result, or handed the curve on.
ZONO_FUNCTION bool advance(const Job& job) {
  ++evaluations_;
  int outcome = is_start_ ? judge_start(job) : judge_step(job);
  if (outcome == kTaken) {
    correct();
    take_trial();
  }
  if (outcome >= kTaken) {
    outcome = propose(job);
  }
  is_start_ = false;
  if (outcome != kProposed) {
    conclude(job, outcome);
  }
  return outcome == kProposed;
}

private:
using Set = unsigned long long;

// NOLINTNEXTLINE(*-enum-*): the first are those of `Status`.
enum {
  kConverged = 0,
  kOutOfIterations = 2,
  kBadStart = 3,
  kUnbounded = 4,
  kStalled = 6,
  kUndetermined = 7,
  kNeedsCare,
  kNeedsDouble,
  kPaused,
  kTaken,
  kRefused,
  kProposed
};

static constexpr bool kIsNarrow = sizeof(real) == 4;
static constexpr real kEpsilon = kIsNarrow ? 0x1p-23 : 0x1p-52;

/// The range in which a sum of squares keeps its digits, and can be inverted.
static constexpr real kTiny = kIsNarrow ? 1e-28 : 1e-280;
static constexpr real kHuge = kIsNarrow ? 1e30 : 1e290;

static constexpr real kFar = sizeof(Stored) == 4 ? 1e30 : 1e150;

/// The share of the loss that may be left to gain once no step in double shows a gain.
static constexpr real kWideLenience = sizeof(Stored) == 4 ? 1e-5 : 1e-10;
static constexpr real kLenience = kIsNarrow ? 0 : kWideLenience;

static constexpr int kMostIdleSteps = 8;

// Beyond these, float cannot tell columns apart, or is likely to crawl through its rounding.
static constexpr real kMostNarrowInflation = 3e4;
static constexpr int kMostNarrowIterations = 100;

ZONO_FUNCTION int n() const { return kSize > 0 ? kSize : n_; }
ZONO_FUNCTION static int at(int j, int k) { return j * (j + 1) / 2 + k; }
ZONO_FUNCTION static Set bit(int j) { return Set{1} << j; }
ZONO_FUNCTION static bool has(Set set, int j) { return (set & bit(j)) != 0; }
ZONO_FUNCTION static real infinity() { return INFINITY; }
ZONO_FUNCTION static bool is_finite(real a) { return fabs(a) < infinity(); }
ZONO_FUNCTION static real lesser(real a, real b) { return a < b ? a : b; }
ZONO_FUNCTION static real greater(real a, real b) { return a > b ? a : b; }
ZONO_FUNCTION real diagonal(int j) const { return normal_[at(j, j)]; }

ZONO_FUNCTION real lower(const Job& job, int j) const {
  return job.lower.data == nullptr ? -infinity() : job.lower.row(curve_)[j];
}

ZONO_FUNCTION real upper(const Job& job, int j) const {
  return job.lower.data == nullptr ? infinity() : job.upper.row(curve_)[j];
}

ZONO_FUNCTION real clipped(const Job& job, int j, real x) const {
  return job.lower.data == nullptr ? x : lesser(greater(x, lower(job, j)), upper(job, j));
}

ZONO_FUNCTION real degrees_of_freedom() const {
  real count = samples_;
  ZONO_EACH_PARAMETER(j) { count -= has(fixed_, j) ? 0 : 1; }
  return count;
}

/// The loss that the rounding of the model's values would make by itself.
ZONO_FUNCTION real rounding_of_values() const { return kEpsilon * kEpsilon * magnitude_; }

/// With that of the parameters too, which shows where the model's terms cancel.
ZONO_FUNCTION real rounding() const {
  real sum = rounding_of_values();
  ZONO_EACH_PARAMETER(j) { sum += kEpsilon * x_[j] * diagonal(j) * (kEpsilon * x_[j]); }
  return sum;
}

/// Of the loss. The errors of the residuals add up as a random walk.
ZONO_FUNCTION real noise() const {
  const real squares = rounding();
  return 4 * (kEpsilon * loss_ + squares +
              zono_root(loss_ * zono_inverse(samples_)) * zono_root(squares));
}

// The best point, and its totals.
real x_[kMost];
real gradient_[kMost];
real normal_[kTriangle];
real loss_;
real magnitude_;
real samples_;

real factor_[kTriangle];

/// The greatest recent square of each column. Steps are measured by it.
real scale_[kMost];

real radius_;

// Of the step on trial: its length, the fall of the loss at the first slope, and the gain that
// the quadratic model expects.
real length_;
real descent_;
real predicted_;

/// Along it, by that model.
real curvature_;

/// The normal matrix with what BFGS has learnt, if it is in use.
real corrected_[kTriangle];
bool is_corrected_;

/// The loss after the last step that clearly gained, and the faint steps since.
real record_;
int idle_;

int n_;
unsigned curve_;
bool is_start_;
Set fixed_;
zono_long iterations_;
zono_long evaluations_;
