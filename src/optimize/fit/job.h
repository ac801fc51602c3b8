// What the solver of curve fits is given. Like solver/, this is compiled ahead of time for the
// host, and by NVRTC together with a model.

// NOLINTBEGIN(*-enum-*): these serve as indices.

/// A curve goes through some of these stages, in this order. Most end in the first.
enum FitStage {
  /// Takes all samples as present and all slopes as finite, and hands on a curve where they are
  /// not.
  kFastStage,

  /// For counts: the next stage, but with a limit on the weight of an empty sample. Else one whose
  /// mean starts near 0 would hold it there.
  kFlooredStage,

  kCarefulStage,

  /// The same in double, for what float cannot decide.
  kWideStage
};

/// The sums over a curve's samples. With the weights w and the model's gradient J, the first three
/// are followed by half the gradient of the loss, and by the lower triangle of the sum of w J J^T.
enum FitTotal {
  kLossTotal,

  /// Of w model^2, from which the rounding of the loss follows.
  kMagnitudeTotal,

  /// Not finite if a sample has a wrong sigma or count.
  kSamplesTotal,

  kGradientTotal
};

enum FitCounter { kQueueCounter, kCarefulCounter, kWideCounter, kPausedCounter, kFitCounters };

// NOLINTEND(*-enum-*)

/// Each has a bit for each parameter.
struct ParameterRoles {
  /// The model is not linear in these.
  unsigned long long nonlinear;

  /// It divides by these, as by a width or a time constant.
  unsigned long long divisors;
};

template <class Stored>
struct RowSet {
  const Stored* data;

  /// 0 if all curves share one row.
  zono_long stride;

  ZONO_FUNCTION const Stored* row(zono_long curve) const { return data + curve * stride; }
};

template <class Stored>
struct Samples {
  const Stored* constants;
  const Stored* shared;
  RowSet<Stored> own;
  RowSet<Stored> known;
  RowSet<Stored> y;
  RowSet<Stored> sigma;
};

template <class Stored>
struct FitJob {
  Samples<Stored> samples;
  RowSet<Stored> starts;

  /// Both null, or neither.
  RowSet<Stored> lower;
  RowSet<Stored> upper;

  Stored* x;
  Stored* fun;
  Stored* cov;
  Stored* standard_errors;
  zono_long* nit;
  zono_long* nfev;
  zono_long* status;

  /// Those of this stage, which go on from `x`. With none listed, all begin at their starts.
  const unsigned* curves;

  unsigned* careful_curves;
  unsigned* wide_curves;
  unsigned* counters;

  /// At each multiple of so many iterations, a power of 2, a curve is listed to begin its stage
  /// again from `x`. A launch then soon ends, and by a rule that does not depend on a clock. Null
  /// for no such limit.
  unsigned* paused_curves;
  zono_long patience;

  zono_long maxiter;

  ParameterRoles roles;

  double xtol;
  double ftol;
  double f_scale;
  unsigned count;
  int n;
  int stage;
  int scales_covariance;
};

/// One evaluation of a plan for each curve, in double.
template <class Stored>
struct EvaluationJob {
  Samples<Stored> samples;
  RowSet<double> parameters;
  double* results;
  Stored* output;
  zono_long count;
};
