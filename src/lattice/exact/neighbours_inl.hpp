// The two ways through a point's neighbours, block by block. This is included after
// collectors_inl.hpp. `pace()` is called now and then, so that the host can be interrupted.

/// The offsets of a window's rows, along all axes but the fastest.
class RowOffsets {
 public:
  ZONO_INLINE RowOffsets(const Window& window, index_t row) : window_(window) {
    for (int axis = 1; axis < window.axes; ++axis) {
      const index_t slower = axis + 1 == window.axes ? 0 : row / window.extents[axis];
      const index_t at = row - slower * window.extents[axis];
      offsets_[axis] = first_[axis] = greater(window.first(axis), -at);
      last_[axis] = lesser(window.last(axis), window.extents[axis] - 1 - at);
      row = slower;
    }
  }

  ZONO_INLINE bool is_empty() const {
    return window_.axes > 1 && first_[window_.axes - 1] > last_[window_.axes - 1];
  }

  /// Returns whether there is a next.
  ZONO_INLINE bool advance() {
    for (int axis = 1; axis < window_.axes; ++axis) {
      if (offsets_[axis] < last_[axis]) {
        ++offsets_[axis];
        return true;
      }
      offsets_[axis] = first_[axis];
    }
    return false;
  }

  ZONO_INLINE index_t in_rows() const {
    index_t rows = 0;
    for (int axis = window_.axes - 1; axis > 0; --axis) {
      rows = rows * window_.extents[axis] + offsets_[axis];
    }
    return rows;
  }

  template <Real T>
  ZONO_INLINE T square_along(int axis) const {
    const T length = static_cast<T>(offsets_[axis]) * static_cast<T>(window_.inverse_sigmas[axis]);
    return length * length;
  }

 private:
  const Window& window_;
  std::array<index_t, kMaxDimension> offsets_;
  std::array<index_t, kMaxDimension> first_;
  std::array<index_t, kMaxDimension> last_;
};

/// Consecutive pixels of a window's row. Each lane has its own.
template <class AnyLanes, Real T>
struct RowBlock {
  using Lanes = AnyLanes;
  using Vector = Lanes::Vector;
  static constexpr int kSize = Window::kBlock;

  const RowOffsets& offsets;
  const T* scales;
  T inverse_sigma;
  T square_of_row;
  index_t place;
  T first_offset;
  int inside;  ///< How many belong to the window.

  /// Calls `body(b, number)` for each neighbour.
  template <class Body>
  ZONO_INLINE static void read(const T* first, const Body& body) {
    each<kSize>([&](int b) { body(b, Lanes::load(first + b)); });
  }

  ZONO_INLINE Vector in_sigmas(int axis, const Vector& difference) const {
    return difference * Lanes::all(scales[axis]);
  }

  ZONO_INLINE T square_along(int axis, int b) const {
    const T length = (first_offset + static_cast<T>(b)) * inverse_sigma;
    return axis == 0 ? length * length : offsets.square_along<T>(axis);
  }

  ZONO_INLINE Vector first_square(int b) const {
    return Lanes::all(b < inside ? square_of_row + square_along(0, b) : -kLeftOut<T>);
  }

  ZONO_INLINE bool is_left_out(const T* levels) const {
    Vector top = Lanes::all(kLeftOut<T>);
    read(levels + place, [&](int, const Vector& level) { top = Lanes::greater(top, level); });
    return !Lanes::any_above(top, Lanes::all(kLeftOut<T>));
  }
};

/// For the pixels from `column` on of a row, which is counted through all items.
template <class Lanes, Task kTask, Real T, class Pace>
ZONO_INLINE void sweep_window(const Sweep<T>& sweep, const Window& window, const T* scales,
                              index_t row, index_t column, const Pace& pace) {
  const index_t item = window.items == 1 ? 0 : row / window.rows();
  const index_t own_row = row - item * window.rows();
  const index_t own = window.place(item, own_row, column);
  if (!Lanes::any_above(Lanes::load(sweep.own.levels + own), Lanes::all(kLeftOut<T>))) {
    return;
  }
  const auto count = static_cast<int>(lesser<index_t>(Lanes::kCount, window.extents[0] - column));
  const index_t last = window.last(0);
  const Owners owners{own, count, sweep.out + own, window.continues()};
  collect<Lanes, kTask>(sweep, owners, [&](auto& collector) {
    RowOffsets offsets(window, own_row);
    if (offsets.is_empty()) {
      return;
    }
    do {
      T square = 0;
      for (int axis = 1; axis < window.axes; ++axis) {
        square += offsets.square_along<T>(axis);
      }
      const index_t centre = own + offsets.in_rows() * window.pitch();
      for (index_t offset = window.first(0); offset <= last; offset += Window::kBlock) {
        const RowBlock<Lanes, T> block{
            .offsets = offsets,
            .scales = scales,
            .inverse_sigma = static_cast<T>(window.inverse_sigmas[0]),
            .square_of_row = square,
            .place = centre + offset,
            .first_offset = static_cast<T>(offset),
            .inside = static_cast<int>(lesser<index_t>(last + 1 - offset, Window::kBlock))};
        if (!block.is_left_out(sweep.other.levels)) {
          collector.add(block);
        }
      }
      pace();
    } while (offsets.advance());
  });
}

/// Consecutive points, which all lanes share.
template <class AnyLanes, Real T>
struct PointBlock {
  using Lanes = AnyLanes;
  using Vector = Lanes::Vector;
  static constexpr int kSize = Lanes::kNeighbours;

  index_t place;

  template <class Body>
  ZONO_INLINE static void read(const T* first, const Body& body) {
    // The host broadcasts each number straight from memory.
    constexpr int kTogether = kIsOnGpu ? 4 : 1;
    each<kSize / kTogether>([&](int i) {
      const auto pack = Pack<T, kTogether>::load(first + i * kTogether);
      each<kTogether>([&](int j) { body(i * kTogether + j, Lanes::all(pack.lanes[j])); });
    });
  }

  ZONO_INLINE static Vector in_sigmas(int /*axis*/, const Vector& difference) { return difference; }
  ZONO_INLINE static T square_along(int /*axis*/, int /*b*/) { return 0; }
  ZONO_INLINE static Vector first_square(int /*b*/) { return Lanes::all(0); }
};

/// What log2 of a term from inside the node cannot exceed, without the own level.
template <class Lanes, Real T>
ZONO_INLINE Lanes::Vector bound(const Node<T>& node, const T* sketches, index_t stride) {
  const auto zero = Lanes::all(0);
  auto square = zero;
  each<kSketchAxes>([&](int axis) {
    const auto at = Lanes::load(sketches + axis * stride);
    const auto gap = Lanes::greater(
        Lanes::greater(Lanes::all(node.lower[axis]) - at, at - Lanes::all(node.upper[axis])), zero);
    square = Lanes::multiply_add(gap, gap, square);
  });
  // A little less, for the rounding of long distances.
  constexpr auto kFactor = static_cast<T>(0.999 * kExponent);
  return Lanes::multiply_add(square, Lanes::all(kFactor), Lanes::all(node.top));
}

/// The first leaf from `leaf` on for which, and for whose ancestors from `height` down,
/// `is_near(node)` holds; else `end` or more.
template <Real T, class IsNear>
ZONO_INLINE index_t next_near_leaf(const Tree<T>& tree, index_t item, index_t leaf, index_t end,
                                   const IsNear& is_near) {
  constexpr int kBits = Tree<T>::kFanBits;
  while (leaf < end) {
    int height = 0;
    while (height + 1 < tree.heights && (leaf & ((index_t{1} << kBits * (height + 1)) - 1)) == 0) {
      ++height;
    }
    while (is_near(tree.above(item, leaf, height))) {
      if (height-- == 0) {
        return leaf;
      }
    }
    leaf += index_t{1} << kBits * height;
  }
  return leaf;
}

/// For the points from the place `own` on, and one part of their neighbours.
template <class Lanes, Task kTask, Real T, class Pace>
ZONO_INLINE void sweep_pairs(const Sweep<T>& sweep, const Pairs<T>& pairs, index_t part,
                             index_t own, const Pace& pace) {
  constexpr int kLeaf = Tree<T>::kLeaf;
  const bool has_tree = pairs.tree.nodes != nullptr;
  const auto levels = Lanes::load(sweep.own.levels + own);
  const bool is_wanted = Lanes::any_above(levels, Lanes::all(kLeftOut<T>));
  if (!(has_tree ? Lanes::any_in_group(is_wanted) : is_wanted)) {
    return;
  }
  const index_t item = own / pairs.own_places;
  const index_t first = part * pairs.places_in_part();
  const auto end =
      ceil_div<index_t>(lesser(first + pairs.places_in_part(), pairs.other_places), kLeaf);
  double* const out = sweep.out + part * sweep.outputs() * sweep.own.stride + own;
  collect<Lanes, kTask>(sweep, {own, Lanes::kCount, out}, [&](auto& collector) {
    const auto add_leaf = [&](index_t leaf) {
      const index_t last = lesser((leaf + 1) * kLeaf, pairs.other_places);
      ZONO_NO_UNROLL
      for (index_t place = leaf * kLeaf; place < last; place += Lanes::kNeighbours) {
        collector.add(PointBlock<Lanes, T>{item * pairs.other_places + place});
      }
    };
    const auto is_near = [&](const Node<T>& node) {
      const auto most = bound<Lanes>(node, pairs.own_sketches + own, sweep.own.stride) + levels;
      return Lanes::any_in_group(Lanes::any_above(most, collector.floor(pairs.floor)));
    };
    if (kTask == Task::kPeaks && has_tree) {
      add_leaf(pairs.seeds[own / Pairs<T>::kGroup]);
    }
    for (index_t leaf = first / kLeaf; leaf < end; ++leaf) {
      leaf = has_tree ? next_near_leaf(pairs.tree, item, leaf, end, is_near) : leaf;
      if (leaf < end) {
        add_leaf(leaf);
        pace();
      }
    }
  });
}
