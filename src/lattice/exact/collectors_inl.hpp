// What a sweep does with a block of neighbours. Their terms stay in registers while loops run over
// the coordinates and the channels, so any number of those is about as fast as a fixed one.
//
// This is included in a namespace, once for each instruction set. A `Lanes` has the operations on
// a `Vector`, which holds a number of each of a few own points.

template <class Block>
using PerNeighbour = std::array<typename Block::Lanes::Vector, Block::kSize>;

/// log2 of the terms, with the sources' levels but not yet the readers'.
template <class Block, Real T>
ZONO_INLINE PerNeighbour<Block> exponents(const Sweep<T>& sweep, index_t own, const Block& block) {
  using Lanes = Block::Lanes;
  PerNeighbour<Block> squares{};
  each<Block::kSize>([&](int b) { squares[b] = block.first_square(b); });
  const T* centres = sweep.own.coordinates + own;
  const T* plane = sweep.other.coordinates + block.place;
  const auto add_axis = [&](int axis) {
    const auto centre = Lanes::load(centres);
    Block::read(plane, [&](int b, const auto& other) {
      const auto difference = block.in_sigmas(axis, other - centre);
      squares[b] = Lanes::multiply_add(difference, difference, squares[b]);
    });
    centres += sweep.own.stride;
    plane += sweep.other.stride;
  };
  // A GPU needs the loads of several axes under way at once.
  constexpr int kTogether = kIsOnGpu ? 4 : 1;
  int axis = 0;
  ZONO_NO_UNROLL
  for (; axis + kTogether <= sweep.dimension; axis += kTogether) {
    each<kTogether>([&](int i) { add_axis(axis + i); });
  }
  ZONO_NO_UNROLL
  for (; kTogether > 1 && axis < sweep.dimension; ++axis) {
    add_axis(axis);
  }
  const auto factor = Lanes::all(static_cast<T>(kExponent));
  if (sweep.is_transposed) {
    const auto level = Lanes::load(sweep.own.levels + own);
    each<Block::kSize>([&](int b) { squares[b] = Lanes::multiply_add(squares[b], factor, level); });
  } else {
    Block::read(sweep.other.levels + block.place, [&](int b, const auto& level) {
      squares[b] = Lanes::multiply_add(squares[b], factor, level);
    });
  }
  return squares;
}

/// The own points of one task, and where their results go.
struct Owners {
  index_t place;
  int count;
  double* out;
  bool has_results = false;  ///< From an earlier part of the sweep.
};

template <class Lanes, Real T>
class PeakCollector {
 public:
  using Vector = Lanes::Vector;

  ZONO_INLINE PeakCollector(const Sweep<T>& sweep, const Owners& owners)
      : sweep_(sweep), owners_(owners), peaks_(Lanes::all(kLeftOut<T>)) {}

  /// Terms whose log2 is below this do not matter.
  ZONO_INLINE Vector floor(T /*of_sums*/) const { return peaks_ + Lanes::all(kPeakSlack); }

  template <class Block>
  ZONO_INLINE void add(const Block& block) {
    const PerNeighbour<Block> found = exponents(sweep_, owners_.place, block);
    each<Block::kSize>([&](int b) { peaks_ = Lanes::greater(peaks_, found[b]); });
  }

  ZONO_INLINE void finish() const {
    const auto peaks = Lanes::numbers(peaks_);
    each<Lanes::kCount>([&](int lane) {
      if (lane < owners_.count) {
        double& peak = owners_.out[lane];
        peak = owners_.has_results ? greater<double>(peak, peaks[lane]) : peaks[lane];
      }
    });
  }

 private:
  const Sweep<T>& sweep_;
  Owners owners_;
  Vector peaks_;
};

/// Short sums are taken in `T`, and added up in double precision.
template <class Lanes, Real T>
class Totals {
 public:
  using Vector = Lanes::Vector;

  /// Outputs beyond these go straight to memory.
  static constexpr int kMostHeld = 32;

  using Held = Vector[kMostHeld];

  ZONO_INLINE Totals(const Sweep<T>& sweep, const Owners& owners, Held& held)
      : owners_(owners),
        stride_(sweep.own.stride),
        count_(static_cast<int>(lesser<index_t>(sweep.outputs(), kMostHeld))),
        held_(held) {
    for (int output = 0; output < count_; ++output) {
      held_[output] = Lanes::all(0);
    }
  }

  ZONO_INLINE void add(index_t output, const Vector& amount) {
    if (output < kMostHeld) {
      held_[output] = held_[output] + amount;
    } else {
      write(output, amount);
    }
  }

  ZONO_INLINE void end_block() {
    constexpr int kBlocksHeld = 32;
    if (++blocks_ == kBlocksHeld) {
      flush();
    }
  }

  ZONO_INLINE void flush() {
    ZONO_NO_UNROLL
    for (int output = 0; output < count_; ++output) {
      write(output, held_[output]);
      held_[output] = Lanes::all(0);
    }
    blocks_ = 0;
  }

 private:
  ZONO_INLINE void write(index_t output, const Vector& amount) const {
    Lanes::deposit(amount, owners_.count, owners_.out + output * stride_);
  }

  Owners owners_;
  index_t stride_;
  int count_;
  int blocks_ = 0;
  Held& held_;
};

template <class Lanes, Real T, bool kHasSlopes>
class SumCollector {
 public:
  using Vector = Lanes::Vector;

  ZONO_INLINE SumCollector(const Sweep<T>& sweep, const Owners& owners,
                           Totals<Lanes, T>::Held& held)
      : sweep_(sweep), own_(owners.place), totals_(sweep, owners, held) {}

  ZONO_INLINE static Vector floor(T of_sums) { return Lanes::all(of_sums); }

  template <class Block>
  ZONO_INLINE void add(const Block& block) {
    PerNeighbour<Block> terms = exponents(sweep_, own_, block);
    if (sweep_.is_transposed) {
      Block::read(sweep_.other.levels + block.place,
                  [&](int b, const auto& level) { terms[b] = terms[b] + level; });
    } else {
      const Vector level = Lanes::load(sweep_.own.levels + own_);
      each<Block::kSize>([&](int b) { terms[b] = terms[b] + level; });
    }
    each<Block::kSize>([&](int b) { terms[b] = Lanes::exp2(terms[b]); });

    for (index_t channel = 0; channel < sweep_.sums; ++channel) {
      const T* plane = sweep_.other.channels + channel * sweep_.other.stride + block.place;
      Vector sum = Lanes::all(0);
      Block::read(plane, [&](int b, const auto& other) {
        sum = Lanes::multiply_add(terms[b], other, sum);
      });
      totals_.add(channel, sum);
    }
    if constexpr (kHasSlopes) {
      weigh_by_channels(block, terms);
      add_slopes(block, terms);
    }
    totals_.end_block();
  }

  ZONO_INLINE void finish() { totals_.flush(); }

 private:
  template <class Block>
  ZONO_INLINE void weigh_by_channels(const Block& block, PerNeighbour<Block>& terms) const {
    PerNeighbour<Block> dots{};
    each<Block::kSize>([&](int b) { dots[b] = Lanes::all(0); });
    for (index_t channel = 0; channel < sweep_.channels; ++channel) {
      const Vector own = Lanes::load(sweep_.own.channels + channel * sweep_.own.stride + own_);
      const T* plane = sweep_.other.channels + channel * sweep_.other.stride + block.place;
      Block::read(plane, [&](int b, const auto& other) {
        dots[b] = Lanes::multiply_add(own, other, dots[b]);
      });
    }
    each<Block::kSize>([&](int b) { terms[b] = terms[b] * dots[b]; });
  }

  template <class Block>
  ZONO_INLINE void add_slopes(const Block& block, const PerNeighbour<Block>& terms) {
    const index_t first_square = sweep_.sums + sweep_.slopes;
    const int window_axes = sweep_.squares - sweep_.dimension;
    for (int axis = 0; axis < window_axes; ++axis) {
      Vector square = Lanes::all(0);
      each<Block::kSize>([&](int b) {
        square = Lanes::multiply_add(terms[b], Lanes::all(block.square_along(axis, b)), square);
      });
      totals_.add(first_square + axis, square);
    }
    for (int axis = 0; axis < sweep_.dimension; ++axis) {
      const Vector centre = Lanes::load(sweep_.own.coordinates + axis * sweep_.own.stride + own_);
      const T* plane = sweep_.other.coordinates + axis * sweep_.other.stride + block.place;
      Vector slope = Lanes::all(0);
      Vector square = Lanes::all(0);
      Block::read(plane, [&](int b, const auto& other) {
        const Vector difference = block.in_sigmas(axis, other - centre);
        const Vector moment = terms[b] * difference;
        slope = slope + moment;
        square = Lanes::multiply_add(moment, difference, square);
      });
      totals_.add(sweep_.sums + axis, slope);
      if (sweep_.squares > 0) {
        totals_.add(first_square + window_axes + axis, square);
      }
    }
  }

  const Sweep<T>& sweep_;
  index_t own_;
  Totals<Lanes, T> totals_;
};

/// Calls `walk(collector)` with the collector of the task.
template <class Lanes, Task kTask, Real T, class Walk>
ZONO_INLINE void collect(const Sweep<T>& sweep, const Owners& owners, const Walk& walk) {
  if constexpr (kTask == Task::kPeaks) {
    PeakCollector<Lanes, T> collector(sweep, owners);
    walk(collector);
    collector.finish();
  } else {
    // Apart from the collector, which can then stay in registers.
    typename Totals<Lanes, T>::Held held;
    SumCollector<Lanes, T, kTask == Task::kSlopes> collector(sweep, owners, held);
    walk(collector);
    collector.finish();
  }
}
