// Whether a pose can be trusted. All lengths follow the spacing of the thinned surfaces, so neither
// the scans' units nor their density count.
//
// Any two rooms share a floor and some walls. So a point counts by the inverse of the share of its
// surface that lies in its plane, and a crate then says as much as the floor.

#include "align/search.hpp"
#include "core/parallel/group.hpp"
#include "core/parallel/search_teams.hpp"

namespace zono::align {
namespace {

constexpr double kAgreeingCosine = 0.9;

/// The points of the source, and from `kMostPoints` on those of the target.
constexpr int kPoints = 2 * kMostPoints;

struct WeighPoints {
  Scene scene;
  float* rarities;

  ZONO_INLINE void operator()(const Team& team) const {
    constexpr int kPlanes = 256;
    constexpr double kLeastShare = 0.02;
    const index_t item = team.item();
    const Surface& surface = scene[item / kMostPoints];
    const index_t point = item % kMostPoints;
    if (point >= surface.tree.size || !surface.is_kept[point]) {
      rarities[item] = 0;
      return;
    }
    int planes = 0;
    int holding = 0;
    const Surfel own{surface.tree.points[point], surface.normals[point]};
    const double thickness = surface.frame->spacing / 2;
    const int stride = ceil_div(static_cast<int>(surface.tree.size), kPlanes);
    const int count = ceil_div(static_cast<int>(surface.tree.size), stride);
    // Without a branch, so that the loads of several turns go out together.
    for (int turn = team.rank(); turn < count; turn += team.size()) {
      const int i = turn * stride;
      const Vector3 normal = surface.normals[i];
      const bool is_near = std::abs(dot(normal, own.position - surface.tree.points[i])) < thickness;
      const bool is_parallel = std::abs(dot(normal, own.normal)) > kAgreeingCosine;
      const int is_kept = surface.is_kept[i] ? 1 : 0;
      planes += is_kept;
      holding += is_near && is_parallel ? is_kept : 0;
    }
    std::array totals = {holding, planes};
    team.sum(totals);
    const double share = totals[0] / greater<double>(totals[1], 1);
    rarities[item] = static_cast<float>(1 / (kLeastShare + share));
  }
};

/// How a point of one surface meets the other.
struct Contact {
  /// The nearest point of that, if it comes near at all.
  std::int16_t nearest;

  /// Whether the point lies on it, and faces the same way.
  bool agrees;
};

struct Contacts {
  Scene scene;
  const Candidate* candidates;

  /// By candidate and point.
  Contact* all;

  ZONO_INLINE const Contact* of(int candidate, int side) const {
    return all + candidate * kPoints + side * kMostPoints;
  }

  /// From one side to the other.
  ZONO_INLINE Pose pose(int candidate, int side) const {
    return side == 0 ? candidates[candidate].pose : inverse_of(candidates[candidate].pose);
  }

  ZONO_INLINE void operator()(index_t item) const {
    // In spacings, which are about 2.3 voxels.
    constexpr double kNear = 1.5;
    constexpr double kTouching = 0.6;
    constexpr double kInPlane = 0.17;
    const auto point = static_cast<int>(item % kMostPoints);
    const auto side = static_cast<int>(item / kMostPoints % 2);
    all[item] = {kNone, false};
    if (point >= scene[side].tree.size || !scene[side].is_kept[point]) {
      return;
    }
    const Scaled own(scene[side], scene.unit());
    const Scaled other(scene[1 - side], scene.unit());
    const Surfel moved = pose(static_cast<int>(item / kPoints), side) * own[point];
    if (const int nearest = other.nearest(moved.position, kNear * other.spacing());
        nearest != kNone) {
      const Surfel match = other[nearest];
      const Vector3 gap = match.position - moved.position;
      const double height = dot(NormalPair(moved.normal, match.normal).mean, gap);
      const bool agrees = std::sqrt(squared_norm(gap)) < kTouching * other.spacing() &&
                          std::abs(dot(moved.normal, match.normal)) > kAgreeingCosine &&
                          std::abs(height) < kInPlane * lesser(own.spacing(), other.spacing());
      all[item] = {static_cast<std::int16_t>(nearest), agrees};
    }
  }
};

/// How one surface lies on the other.
struct Cover {
  /// Sums of rarities. Points whose neighbours are not flat count less, as their normals are noise.
  double whole = 0;
  double near = 0;
  double agreeing = 0;

  /// Of the agreeing points: their number, and see `NormalPair`. Levers start at the surface's own
  /// centre, and count in its size.
  double matches = 0;
  Stiffness stiffness{};

  /// Of the weakest motion, for each match.
  ZONO_INLINE double firmness() const {
    Stiffness mean;
    each_in_triangle<kFreedoms>(
        [&](int i, int j) { mean(i, j) = stiffness(i, j) / greater(matches, 1.0); });
    const Motion values = modes_of(mean).values;
    double least = values[0];
    each<kFreedoms>([&](int k) { least = lesser(least, values[k]); });
    return least;
  }
};

/// The shares of both surfaces, added up, that agree under two poses.
struct Comparison {
  double both;
  double first_alone;
  double second_alone;
};

struct Judge {
  static constexpr int kThreads = 256;
  using Scratch = NoScratch;

  Contacts contacts;
  const float* rarities;
  int count;
  Start start;
  Verdict* verdict;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int /*number*/, Scratch& /*scratch*/) const {
    // Where poses differ in little, chance decides in what.
    constexpr double kChance = 0.03;
    const Candidate* const candidates = contacts.candidates;
    int best = 0;
    for (int other = 1; other < count; ++other) {
      const auto [both, for_best, for_other] = compare(group, best, other);
      const bool has_more_merit = candidates[other].merit > candidates[best].merit;
      best = for_other > for_best || (for_other == for_best && has_more_merit) ? other : best;
    }
    double rival = 0;
    for (int other = 0; other < count; ++other) {
      if (are_apart(candidates[other].pose, candidates[best].pose)) {
        const auto [both, for_best, for_other] = compare(group, best, other);
        const double chance = kChance * (both + for_best);
        rival = greater(rival,
                        chance > 0 ? lesser((for_other + chance) / (for_best + chance), 1.0) : 1);
      }
    }
    const std::array covers = {cover_of(group, best, 0), cover_of(group, best, 1)};
    if (group.rank() == 0) {
      *verdict = {candidates[best].pose, reason_for(covers, rival), rival};
    }
  }

 private:
  ZONO_INLINE Reason reason_for(const std::array<Cover, 2>& covers, double rival) const {
    constexpr double kLeastEvidence = 0.145;
    constexpr double kLeastOwnEvidence = 0.1;
    constexpr double kLeastShare = 0.15;
    constexpr double kLeastFirmness = 0.003;
    constexpr double kTie = 0.8;
    const auto& [source, target] = covers;
    const double source_share = source.agreeing / source.whole;
    const double target_share = target.agreeing / target.whole;
    // Under a wrong pose the surfaces also cross and run side by side, and so come near in vain.
    const double concord =
        (source_share + target_share) / (source.near / source.whole + target.near / target.whole);
    const double evidence = greater(source_share, target_share) * concord;
    // The search cannot tell where else a small part would fit.
    const bool is_small_part =
        start == Start::kFinalist && lesser(source_share, target_share) < kLeastShare;
    if (!(evidence >= kLeastEvidence) || is_small_part || !have_like_spacings()) {
      return Reason::kOverlap;
    }
    if (greater(source.firmness(), target.firmness()) < kLeastFirmness) {
      return Reason::kSliding;
    }
    if (rival >= kTie) {
      return Reason::kAmbiguous;
    }
    return evidence * (1 - rival) < kLeastOwnEvidence ? Reason::kOverlap : Reason::kNone;
  }

  /// Else the finer surface fits into a voxel of the other.
  ZONO_INLINE bool have_like_spacings() const {
    constexpr double kMostRatio = 10;
    const double source = contacts.scene.source.frame->spacing;
    const double target = contacts.scene.target.frame->spacing;
    return greater(source, target) < kMostRatio * lesser(source, target);
  }

  ZONO_INLINE bool are_apart(const Pose& a, const Pose& b) const {
    constexpr double kAlikeCosine = 0.9962;  // 5 degrees
    const double shift = 0.05 * contacts.scene.target.frame->size / contacts.scene.unit();
    return cosine_between(a.rotation, b.rotation) < kAlikeCosine ||
           squared_norm(a.translation - b.translation) > shift * shift;
  }

  template <class AnyGroup>
  ZONO_INLINE Comparison compare(const AnyGroup& group, int first, int second) const {
    Comparison total{};
    for (int side = 0; side < 2; ++side) {
      std::array<double, 4> sums{};
      group.for_each(static_cast<int>(contacts.scene[side].tree.size), [&](int point) {
        const double rarity = rarities[side * kMostPoints + point];
        const bool in_first = contacts.of(first, side)[point].agrees;
        const bool in_second = contacts.of(second, side)[point].agrees;
        sums[0] += rarity;
        sums[1] += in_first && in_second ? rarity : 0;
        sums[2] += in_first && !in_second ? rarity : 0;
        sums[3] += in_second && !in_first ? rarity : 0;
      });
      const auto [whole, both, first_alone, second_alone] = group.sum(sums);
      total = {total.both + both / whole, total.first_alone + first_alone / whole,
               total.second_alone + second_alone / whole};
    }
    return total;
  }

  template <class AnyGroup>
  ZONO_INLINE Cover cover_of(const AnyGroup& group, int candidate, int side) const {
    constexpr double kFlatThickness = 0.04;
    const Scene& scene = contacts.scene;
    const Surface& surface = scene[side];
    const Scaled own(surface, greater(surface.frame->size, 1e-150));
    const Rotation back = transposed(contacts.pose(candidate, side).rotation);
    Cover cover;
    group.for_each(static_cast<int>(surface.tree.size), [&](int point) {
      if (!surface.is_kept[point]) {
        return;
      }
      const Contact contact = contacts.of(candidate, side)[point];
      const double roughness = surface.thicknesses[point] / kFlatThickness;
      const double weight = rarities[side * kMostPoints + point] / (1 + roughness * roughness);
      cover.whole += weight;
      cover.near += contact.nearest != kNone ? weight : 0;
      if (contact.agrees) {
        const auto [lever, normal] = own[point];
        const NormalPair normals(normal, back * scene[1 - side].normals[contact.nearest]);
        cover.agreeing += weight;
        cover.matches += 1;
        add_square(cover.stiffness, slopes_of(lever, normals.mean), 1);
        add_square(cover.stiffness, slopes_of(lever, normals.half), -1);
      }
    });
    return sum_over(group, cover);
  }
};

}  // namespace

template <class AnyBackend>
Array<Verdict, 1> judge(const AnyBackend& backend, const Scene& scene, Start start,
                        const Candidates& candidates) {
  auto rarities = backend.template allocate<float>(kPoints);
  for_each_search(backend, "align.rarities", kPoints, WeighPoints{scene, rarities.data()}, 256);
  auto all = backend.template allocate<Contact>(candidates.size() * kPoints);
  const Contacts contacts{scene, candidates.data(), all.data()};
  for_each(backend, "align.contacts", all.size(), contacts, 128);
  auto verdict = backend.template allocate<Verdict>(1);
  for_each_group(
      backend, "align.verdict", 1,
      Judge{contacts, rarities.data(), static_cast<int>(candidates.size()), start, verdict.data()});
  return verdict;
}

ZONO_FOR_THIS_BACKEND(judge);

}  // namespace zono::align
