// Works out an index's zone from its symmetry.

#include <algorithm>
#include <limits>

#include "so3/index/zone_store.hpp"

namespace zono::so3 {
namespace {

using Spans = std::array<Span, kCharts>;

/// `Moves` on the host.
struct MoveList {
  std::vector<Quaternion<double>> poles;
  std::vector<Quaternion<double>> lefts;
  std::vector<Quaternion<double>> rights;
};

/// The first member of an exact group becomes the identity to the last bit.
MoveList all_moves(const Convention& convention, bool is_exact) {
  // Of unit length, and off the axes of the named groups. Saved rows lie in the zone around it.
  constexpr Quaternion<double> kPole = {{4.0 / 70, 8.0 / 70, 14.0 / 70, 68.0 / 70}};
  auto rights = members_of<double>(convention.symmetry, convention);
  auto lefts = members_of<double>(convention.other_symmetry, convention);
  if (is_exact) {
    rights[0] = lefts[0] = Quaternion<double>::identity();
  }
  if (lefts.size() == 1) {
    return {rights, {}, {}};
  }
  MoveList moves;
  for (const Quaternion<double>& left : lefts) {
    for (const Quaternion<double>& right : rights) {
      moves.poles.push_back(left * kPole * right);
      moves.lefts.push_back(left);
      moves.rights.push_back(right);
    }
  }
  return moves;
}

template <Real T>
std::vector<Quaternion<T>> rounded_all(const std::vector<Quaternion<double>>& members) {
  std::vector<Quaternion<T>> narrow(members.size());
  std::ranges::transform(members, narrow.begin(), rounded<T, double>);
  return narrow;
}

template <Real T, class AnyBackend>
Moves<T> upload(const AnyBackend& backend, const MoveList& moves,
                std::array<DeviceGroup<T>, 3>& store) {
  store = {DeviceGroup<T>(backend, rounded_all<T>(moves.poles)),
           DeviceGroup<T>(backend, rounded_all<T>(moves.lefts)),
           DeviceGroup<T>(backend, rounded_all<T>(moves.rights))};
  return {store[0].view(), store[1].view().members, store[2].view().members};
}

Span span_of(const std::vector<std::array<float, 3>>& points, bool is_centred) {
  constexpr float kMargin = 1.1F;
  Span span{};
  for (int axis = 0; axis < 3 && !points.empty(); ++axis) {
    const auto [low, high] = std::ranges::minmax(points, {}, [&](auto& at) { return at[axis]; });
    const float middle = is_centred ? 0 : (low[axis] + high[axis]) / 2;
    span.middle[axis] = middle;
    span.extents[axis] =
        std::min(kMargin * std::max(high[axis] - middle, middle - low[axis]), kChartExtent);
  }
  return span;
}

/// From a sample, since the zone of a group about any axes has no simple bounds. They only guide
/// the cells: rows beyond them are found too.
Spans sampled_spans(const MoveList& folds) {
  constexpr index_t kSamples = 512;
  static const std::vector<double> samples = [] {
    std::vector<double> rows(4 * kSamples);
    grid({rows.data(), {kSamples, 4}});
    return rows;
  }();
  Zone<double> zone{};
  zone.folds = {{folds.poles.data(), static_cast<int>(folds.poles.size())},
                folds.lefts.empty() ? nullptr : folds.lefts.data(),
                folds.rights.data()};
  std::array<std::vector<std::array<float, 3>>, kCharts> points;
  for (index_t i = 0; i < kSamples; ++i) {
    const Quaternion<double> row = zone.enter({samples.data(), {}}, i);
    points[chart_of(row)].push_back(coordinates(row, chart_of(row)));
  }
  Spans spans;
  std::ranges::transform(points, spans.begin(),
                         [&](const auto& chart) { return span_of(chart, folds.lefts.empty()); });
  return spans;
}

Spans whole_charts() {
  Spans spans;
  spans.fill({{}, {kChartExtent, kChartExtent, kChartExtent}});
  return spans;
}

}  // namespace

template <Real T>
ZoneStore<T>::ZoneStore(const Context& context, const Convention& convention) {
  // Folding replaces a product of members by a member, which must be as good as exact.
  constexpr double kExact = std::is_same_v<T, float> ? 4e-7 : 3e-15;
  count_images(convention);
  const bool is_folded = std::max(convention.symmetry.closure_error(),
                                  convention.other_symmetry.closure_error()) <= kExact;
  const MoveList moves = all_moves(convention, is_folded);
  // Under a symmetry on the left too, the images of some queries meet.
  double closest = moves.lefts.empty() ? 4 : 0;
  for (std::size_t g = 1; g < moves.poles.size(); ++g) {
    closest = std::min(closest, squared_chord(moves.poles[g], moves.poles[0]));
  }
  dispatch(context, {"Index"}, [&](const auto& backend) {
    view.images = upload(backend, moves, images_);
    view.folds = upload(backend, is_folded ? moves : MoveList(), folds_);
  });
  view.unambiguous = static_cast<T>(0.98 * closest / 4);
  view.spans = view.is_folded() ? sampled_spans(moves) : whole_charts();
}

template class ZoneStore<float>;
template class ZoneStore<double>;

}  // namespace zono::so3
