// Tiles and their products in vectors. It is included once for each instruction set, inside that
// one's namespace.

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));

/// Products are taken in patches of a few vectors by four columns, whose sums fill the registers.
constexpr int kPatchColumns = 4;
constexpr int kPatchVectors = kLanes == 8 ? 4 : 3;

/// A tile, stored by columns, padded with zeros to whole vectors.
struct Block {
  /// With a power of two, a row would fall into a few of the cache's sets.
  static constexpr int kStride = kTile + 8;

  alignas(64) std::array<double, std::size_t{kStride} * kTile> entries;

  double* column(int c) { return entries.data() + c * kStride; }
  const double* column(int c) const { return entries.data() + c * kStride; }
};

/// Copies the first `rows` of a column, and pads it.
HWY_INLINE void load_column(const double* from, int rows, double* to) {
  const Tag tag;
  const hn::CappedTag<double, kAlignment> short_tag;
  const int stored = round_up(rows, kAlignment);
  int row = 0;
  for (; row + kLanes <= stored; row += kLanes) {
    hn::Store(hn::LoadU(tag, from + row), tag, to + row);
  }
  if (row < stored) {
    hn::Store(hn::Zero(tag), tag, to + row);
    hn::Store(hn::LoadU(short_tag, from + row), short_tag, to + row);
  }
}

/// result -= a b^T, over the first `depth` columns of both.
struct Product {
  const Block& a;
  const Block& b;
  int depth;
  Block& result;

  /// Whether most of what lies above the diagonal may be left out.
  bool is_symmetric = false;

  template <int kVectors>
  HWY_INLINE void subtract_patch(int row, int c) const {
    const Tag tag;
    std::array<std::array<hn::Vec<Tag>, kVectors>, kPatchColumns> sums{};
    for (int j = 0; j < kPatchColumns; ++j) {
      for (int i = 0; i < kVectors; ++i) {
        sums[j][i] = hn::Load(tag, result.column(c + j) + row + i * kLanes);
      }
    }
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < kPatchColumns; ++j) {
        const auto factor = hn::Set(tag, b.column(k)[c + j]);
        for (int i = 0; i < kVectors; ++i) {
          const auto entries = hn::Load(tag, a.column(k) + row + i * kLanes);
          sums[j][i] = hn::NegMulAdd(entries, factor, sums[j][i]);
        }
      }
    }
    for (int j = 0; j < kPatchColumns; ++j) {
      for (int i = 0; i < kVectors; ++i) {
        hn::Store(sums[j][i], tag, result.column(c + j) + row + i * kLanes);
      }
    }
  }

  /// In a band of so many vectors, which stays in the nearest cache while the columns pass.
  template <int kVectors = kPatchVectors>
  HWY_INLINE void subtract_band(int row, int vectors, int first_column, int end_column) const {
    if (vectors == kVectors) {
      for (int c = first_column; c < end_column; c += kPatchColumns) {
        subtract_patch<kVectors>(row, c);
      }
    } else if constexpr (kVectors > 1) {
      subtract_band<kVectors - 1>(row, vectors, first_column, end_column);
    }
  }

  HWY_NOINLINE void subtract(int rows, int first_column, int end_column) const {
    int row = is_symmetric ? first_column / kLanes * kLanes : 0;
    while (row < rows) {
      // The bands are of even height, since a thin one waits for its own sums.
      const int left = ceil_div(rows - row, kLanes);
      const int vectors = ceil_div(left, ceil_div(left, kPatchVectors));
      const int end = row + vectors * kLanes;
      subtract_band(row, vectors, first_column,
                    is_symmetric ? std::min(end, end_column) : end_column);
      row = end;
    }
  }
};

/// `from` is a tile of a panel or of an update, whose columns are padded to `kAlignment`.
inline void load(const double* from, index_t stride, int rows, int columns, Block& block) {
  for (int c = 0; c < columns; ++c) {
    prefetch_later_column(from + c * stride, stride, rows);
    load_column(from + c * stride, rows, block.column(c));
  }
}

inline void store(const Block& block, int rows, int columns, double* to, index_t stride) {
  const hn::CappedTag<double, kAlignment> tag;
  for (int c = 0; c < columns; ++c) {
    prefetch_later_column(to + c * stride, stride, rows);
    for (int r = 0; r < rows; r += static_cast<int>(hn::Lanes(tag))) {
      hn::StoreU(hn::Load(tag, block.column(c) + r), tag, to + c * stride + r);
    }
  }
}

inline void clear(Block& block, int rows, int first_column, int columns) {
  for (int c = first_column; c < round_up(columns, kPatchColumns); ++c) {
    std::fill_n(block.column(c), round_up(rows, kLanes), 0.0);
  }
}
