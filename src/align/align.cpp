// The front ends of `rigid` and `refine`, and the order of their stages.

#include "zono/align.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "align/callers_units.hpp"
#include "align/cloud.hpp"
#include "align/signatures.hpp"
#include "align/vicinity.hpp"

namespace zono::align {
namespace {

Match match_clouds(const Signature& signature, GivenShapes shapes, const Options& options) {
  const Match match(signature, shapes);
  require_count("source", match["n"]);
  require_count("target", match["m"]);
  if (options.sigma && (!std::isfinite(*options.sigma) || *options.sigma <= 0)) {
    throw_invalid("sigma must be positive and finite, not ", *options.sigma);
  }
  return match;
}

template <Real T>
Shape shape_of(const AnyCloud<T>& cloud) {
  const Cloud* const prepared = std::get_if<Cloud>(&cloud.given);
  return prepared == nullptr ? std::get<0>(cloud.given).shape() : Shape{prepared->size(), 3};
}

std::string explain(const Alignment& found) {
  constexpr std::array kReasons = {
      "none",
      "overlap: too little of either surface lies on the other. Check that both clouds show one "
      "scene in the same units, and that any guess is near",
      "sliding: what the clouds share leaves a motion free, as a plane, sphere, pipe or bare "
      "corridor does. Scan more of what sets the place apart",
      "ambiguous: another pose fits about as well, as on a bare box. Refine a guess at the right "
      "one"};
  return concatenate("no pose can be trusted, for the reason ",
                     kReasons[static_cast<int>(found.reason)],
                     "; check=False gives the best one anyway. The source's size is ",
                     found.source_size, " and the target's ", found.target_size);
}

/// Two clouds, both in the target's scale.
template <class AnyBackend>
class Aligner {
 public:
  template <Real T>
  Aligner(Call<AnyBackend>& call, const AnyCloud<T>& source, const AnyCloud<T>& target)
      : call_(call),
        backend_(call.backend()),
        source_(read("source", source)),
        target_(read("target", target)),
        scale_(target_.scan.scale),
        scan_{source_.scan.coordinates, source_.scan.size, scale_},
        centroid_(within_range(scale_ / source_.scan.scale * source_.summary.centroid)),
        own_tree_(target_.tree == nullptr ? build_tree(backend_, target_.scan, target_.scan.size)
                                          : Tree()),
        tree_((target_.tree == nullptr ? own_tree_ : *target_.tree).view()) {}

  void search() {
    prepared_ = prepare_scene(backend_, scan_, target_.scan);
    spread_samples(backend_, scene());
    Candidates finalists = narrow_down(backend_, scene(), vote(backend_, scene()));
    descend(backend_, scene(), Start::kFinalist, finalists);
    verdict_ = judge(backend_, scene(), Start::kFinalist, finalists);
  }

  void follow(const std::optional<AnyView<const double>>& initial) {
    Pose guess{Rotation::identity(), {}};
    if (initial) {
      const double* entries = call_.input("initial", *initial, Layout({4, 4})).data;
      guess = read_guess(fetch(backend_, reinterpret_cast<const std::array<double, 16>*>(entries)),
                         centroid_, scale_);
    }
    const Array<Vector3, 1> rows = vicinity(backend_, scan_, guess, tree_);
    prepared_ = prepare_scene(backend_, scan_, scan_of(rows));
    Candidates candidate =
        to_device(backend_, std::vector<Candidate>{{framing().framed(guess), 0}});
    descend(backend_, scene(), Start::kGuess, candidate);
    verdict_ = judge(backend_, scene(), Start::kGuess, candidate);
  }

  template <Real T>
  Alignment finish(const AnyView<T>& transform, const Options& options) {
    const Polished polished = polish(backend_, scene(), scan_, tree_, &verdict_.data()->pose);
    const Verdict verdict = fetch(backend_, verdict_.data());
    const Pose pose = rounded_pose<T>(polished.pose, framing(), scale_);
    const std::array<T, 16> matrix = matrix_of<T>(pose, scale_);
    backend_.upload(matrix.data(), call_.output("transform", transform, Layout({4, 4})),
                    sizeof(matrix));

    const double sigma = options.sigma ? *options.sigma * scale_ : framing().unit / 20;
    const Closeness sums =
        measure_closeness(backend_, scan_, tree_, pose, std::clamp(sigma, 1e-150, 1e150));
    const auto count = static_cast<double>(scan_.size);
    return {.success = verdict.reason == Reason::kNone,
            .reason = verdict.reason,
            .rival = verdict.rival,
            .score = sums.bells / count,
            .overlap = sums.near / count,
            .rmse = sums.near > 0 ? std::sqrt(sums.squares / sums.near) / scale_
                                  : std::numeric_limits<double>::infinity(),
            .information = information_of<T>(polished, framing(), centroid_, scale_),
            .source_size = source_.summary.size / source_.summary.scale,
            .target_size = target_.summary.size / scale_};
  }

 private:
  template <Real T>
  ReadCloud read(const char* name, const AnyCloud<T>& cloud) const {
    return std::visit([&](const auto& given) { return read_cloud(call_, name, given); },
                      cloud.given);
  }

  const Scene& scene() const { return prepared_.scene; }

  Framing framing() const {
    const auto& [source, target] = prepared_.host_frames;
    return {source.centre, target.centre, unit_of(source, target)};
  }

  Call<AnyBackend>& call_;
  const AnyBackend& backend_;
  ReadCloud source_;
  ReadCloud target_;
  double scale_;

  /// The source's.
  Scan scan_;
  Vector3 centroid_;

  /// The target's.
  Tree own_tree_;
  TreeView tree_;

  PreparedScene prepared_{};
  Array<Verdict, 1> verdict_;
};

/// `find(aligner)` comes to a verdict.
template <Real T, class Find>
Alignment align(const Context& context, const char* name, const AnyCloud<T>& source,
                const AnyCloud<T>& target, const AnyView<T>& transform, const Options& options,
                const Find& find) {
  require_shape("transform", transform.shape(), {4, 4});
  Alignment found;
  run_call(context, {name, Needs::kWaits}, [&](auto& call) {
    Aligner aligner(call, source, target);
    find(aligner);
    found = aligner.finish(transform, options);
  });
  if (options.check && !found.success) {
    throw AlignmentError(found);
  }
  return found;
}

}  // namespace

AlignmentError::AlignmentError(const Alignment& found)
    : std::runtime_error(explain(found)), result(found) {}

void require_count(const char* name, index_t points) {
  constexpr index_t kLimit = std::numeric_limits<std::int32_t>::max();
  if (points < 3) {
    throw_invalid(name, " must have shape (n, 3) with at least 3 points, not (", points, ", 3)");
  }
  if (points > kLimit) {
    throw_invalid(name, " has ", points, " points, but the limit is 2^31 - 1 = ", kLimit);
  }
}

Match match_rigid(GivenShapes shapes, const Options& options) {
  return match_clouds(kRigid, shapes, options);
}

Match match_refine(GivenShapes shapes, const Options& options) {
  return match_clouds(kRefine, shapes, options);
}

template <Real T>
Alignment rigid(const Context& context, const std::type_identity_t<AnyCloud<T>>& source,
                const std::type_identity_t<AnyCloud<T>>& target, const AnyView<T>& transform,
                const Options& options) {
  match_rigid(shapes_of(shape_of(source), shape_of(target)), options);
  return align(context, "align.rigid", source, target, transform, options,
               [](auto& aligner) { aligner.search(); });
}

template <Real T>
Alignment refine(const Context& context, const std::type_identity_t<AnyCloud<T>>& source,
                 const std::type_identity_t<AnyCloud<T>>& target,
                 const std::optional<AnyView<const double>>& initial, const AnyView<T>& transform,
                 const Options& options) {
  match_refine(shapes_of(shape_of(source), shape_of(target), initial), options);
  return align(context, "align.refine", source, target, transform, options,
               [&](auto& aligner) { aligner.follow(initial); });
}

template decltype(rigid<float>) rigid<float>;
template decltype(rigid<double>) rigid<double>;
template decltype(refine<float>) refine<float>;
template decltype(refine<double>) refine<double>;

}  // namespace zono::align
