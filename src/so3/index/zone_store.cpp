// Works out an index's zone from its symmetry.

#include <algorithm>
#include <limits>

#include "so3/index/zone_store.hpp"

namespace zono::so3 {
namespace {

using Extents = std::array<std::array<float, 3>, kCharts>;

/// From a sample, since the zone of a group about any axes has no simple bounds. They only guide
/// the cells: rows beyond them are found too.
Extents sampled_extents(const std::vector<Quaternion<double>>& folds) {
  constexpr index_t kSamples = 512;
  constexpr float kMargin = 1.1F;
  static const std::vector<double> samples = [] {
    std::vector<double> rows(4 * kSamples);
    grid({rows.data(), {kSamples, 4}});
    return rows;
  }();
  Zone<double> zone{};
  zone.folds = {folds.data(), static_cast<int>(folds.size())};
  Extents extents{};
  for (index_t i = 0; i < kSamples; ++i) {
    const Quaternion<double> row = zone.enter({samples.data(), {}}, i);
    const int chart = chart_of(row);
    each<3>([&](int axis) {
      const float wanted = kMargin * std::abs(coordinates(row, chart)[axis]);
      extents[chart][axis] = std::clamp(wanted, extents[chart][axis], kChartExtent);
    });
  }
  return extents;
}

Extents whole_charts() {
  Extents extents;
  extents.fill({kChartExtent, kChartExtent, kChartExtent});
  return extents;
}

}  // namespace

template <Real T>
ZoneStore<T>::ZoneStore(const Context& context, const Convention& convention) {
  // Folding replaces a product of members by a member, which must be as good as exact.
  constexpr double kExact = std::is_same_v<T, float> ? 4e-7 : 3e-15;
  const bool is_folded = convention.symmetry.closure_error() <= kExact;
  std::vector<Quaternion<double>> folds = members_of<double>(convention);
  std::vector<Quaternion<T>> images = members_of<T>(convention);
  double closest = 4;
  for (std::size_t g = 1; g < folds.size(); ++g) {
    closest = std::min(closest, squared_chord(folds[g], folds[0]));
  }
  if (is_folded) {
    folds[0] = Quaternion<double>::identity();
    images[0] = Quaternion<T>::identity();
  } else {
    folds.clear();
  }
  dispatch(context, {"Index"}, [&](const auto& backend) {
    folds_ = {backend, folds};
    images_ = {backend, images};
  });
  view = {.images = images_.view(),
          .folds = folds_.view(),
          .unambiguous = static_cast<T>(0.98 * closest / 4),
          .extents = folds.size() > 1 ? sampled_extents(folds) : whole_charts()};
}

template class ZoneStore<float>;
template class ZoneStore<double>;

}  // namespace zono::so3
