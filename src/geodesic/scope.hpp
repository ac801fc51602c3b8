#pragma once

// How much is solved under a limit. The medium's greatest speeds bound the tiles that a front can
// reach, but one cheap point in each tile makes that bound useless. So a try takes the tiles of the
// last and ever more around where its front has left them, until the front stays inside or little
// is left to save.

#include <algorithm>
#include <optional>
#include <utility>

#include "geodesic/pockets.hpp"

namespace zono::geodesic {

template <class AnyBackend>
class Scope {
 public:
  Scope(const AnyBackend& backend, const Setting& setting)
      : backend_(backend), setting_(setting), grid_(setting.medium.grid) {}

  /// Gives a try its region and its cap.
  void assign(const News& news, Fronts& fronts) {
    if (setting_.limit == kUnreached) {
      return;
    }
    if (hops_ == 0) {
      begin(news, fronts.problems);
    }
    fronts.tiles = std::move(tiles_);
    fronts.cap = cap();
  }

  /// For each pass that has taken steps along the axes.
  void check_pockets(const Fronts& fronts) {
    is_in_doubt_ = is_in_doubt_ || (fronts.tiles && has_doubtful_pocket(backend_, setting_, fronts,
                                                                        bound_, marks()));
  }

  /// Whether the last pass has come to the region's rim, so that the try is in vain.
  bool is_outgrown(const Fronts& fronts) {
    if (is_growing_ && !missing_) {
      const TileMarks reached =
          tiles_up_to(backend_, grid_, bound_, fronts.region(), fronts.values, horizon());
      note_missing(dilated(backend_, grid_, reached, margin()));
    }
    return missing_.has_value();
  }

  /// Tells whether a try has missed anything, and then prepares the next.
  bool widen(const Fronts& fronts) {
    const bool was_in_doubt = std::exchange(is_in_doubt_, false);
    if (is_outgrown(fronts)) {
      grow_from(*std::exchange(missing_, std::nullopt));
      return true;
    }
    is_growing_ = false;
    if (was_in_doubt) {
      double_margin();
    }
    return was_in_doubt;
  }

 private:
  /// A try must have at most this share of the bound's tiles. A GPU's time follows their width more
  /// than their number.
  static constexpr double kMostShare = std::is_same_v<AnyBackend, CudaBackend> ? 1.0 / 8 : 1.0 / 4;

  const TileMarks& marks() const { return marks_ ? *marks_ : bound_.marks; }
  Position<> margin() const { return hops_ * bound_.reaches; }

  /// The values that matter. An earlier pass gives a point a higher one than the last does.
  double horizon() const {
    const Medium& medium = setting_.medium;
    if (setting_.order == 1 && medium.drift == nullptr) {
      return setting_.limit;
    }
    const double share = medium.is_uniform() ? 0.05 : 0.5;
    return setting_.limit + share * std::max(setting_.limit - bound_.start, 0.0);
  }

  double cap() const {
    const Medium& medium = setting_.medium;
    // A cap leaves in doubt most pockets, of which walls make many.
    if (hops_ > setting_.hops_beyond_limit() ||
        (!medium.is_diagonal() && medium.walls != nullptr)) {
      return kUnreached;
    }
    if (medium.is_uniform()) {
      return horizon();
    }
    // A point may exceed the cap by a few of its own steps, which is too little for a cheap one
    // behind costly ones. A current, `at` and a zero set's first pass may read one at any height.
    // Else no point leans on one that is higher above the limit than that is above the start.
    const double steps = std::max<double>(hops_, grid_.axes()) * bound_.step;
    const bool reads_any =
        medium.drift != nullptr || setting_.has_probes || setting_.sources.count == 0;
    return horizon() + (reads_any ? steps : std::min(steps, horizon() - setting_.limit));
  }

  void begin(const News& news, index_t problems) {
    hops_ = setting_.hops_beyond_limit();
    bound_ = tiles_within(backend_, setting_.medium, problems, news, setting_.limit,
                          setting_.hops_beyond_limit());
    bound_tiles_ = list_marked(backend_, bound_.marks);
    if (setting_.medium.is_uniform()) {
      take_bound();
      return;
    }
    marks_ = dilated(backend_, grid_, bound_.starts, margin());
    // A straight way may lead to the edge where no term does, and labels must follow it.
    if (setting_.has_edge_seeds() &&
        list_marked(backend_, bounded(tiles_of_edge_seeds(backend_, grid_, bound_))).size() > 0) {
      Position<> points = margin();
      grid_.axes.each([&](int axis) { points[axis] += edge_reach(grid_.axes()); });
      marks_ = dilated(backend_, grid_, bound_.starts, points);
    }
    grow_from(*marks_);
  }

  void take_bound() {
    is_growing_ = false;
    marks_.reset();
    tiles_ = std::move(bound_tiles_);
  }

  TileMarks bounded(const TileMarks& marks) const {
    return combined(backend_, SetOperation::kIntersection, marks, bound_.marks);
  }

  void note_missing(const TileMarks& needed) {
    TileMarks missing = combined(backend_, SetOperation::kDifference, bounded(needed), marks());
    if (list_marked(backend_, missing).size() > 0) {
      missing_ = std::move(missing);
    }
  }

  void grow_from(const TileMarks& tips) {
    Position<> points{};
    grid_.axes.each([&](int axis) { points[axis] = stride_ * grid_.side(axis); });
    stride_ *= 2;
    const TileMarks around = dilated(backend_, grid_, tips, points);
    marks_ = bounded(combined(backend_, SetOperation::kUnion, marks(), around));
    tiles_ = list_marked(backend_, *marks_);
    is_growing_ = true;
    if (static_cast<double>(tiles_->size()) >=
        kMostShare * static_cast<double>(bound_tiles_.size())) {
      take_bound();
    }
  }

  void double_margin() {
    marks_ = dilated(backend_, grid_, marks(), margin());
    hops_ *= 2;
    tiles_ = list_marked(backend_, *marks_);
    if (2 * tiles_->size() > grid_.tile_count()) {
      tiles_.reset();
    }
  }

  const AnyBackend& backend_;
  const Setting& setting_;
  const TiledGrid<>& grid_;
  Within bound_{};
  Array<std::uint32_t, 1> bound_tiles_;

  /// Of the try; none for those of the bound.
  std::optional<TileMarks> marks_;

  /// Those that the try has needed in vain.
  std::optional<TileMarks> missing_;

  /// Of the next try; none for the whole grid.
  std::optional<Array<std::uint32_t, 1>> tiles_;

  /// How many terms the region goes beyond the limit, and by how many tiles it grows next.
  double hops_ = 0;
  double stride_ = 1;

  bool is_growing_ = false;
  bool is_in_doubt_ = false;
};

}  // namespace zono::geodesic
