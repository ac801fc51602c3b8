#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "so3/index/cpu/scan.hpp"
#include "so3/index/zone.hpp"

namespace zono::so3 {

/// The root of a bound, with a margin for what is worked out from it in `float`.
ZONO_INLINE float reach_of(float bound) { return quick_root(bound) * 1.00001F + 1e-6F; }

/// One query on its way through an index. It looks from one image and sign of the query at a time,
/// and hands a row to the collector only from the one that is nearest, so never twice.
///
/// A collector has `bound()`, the greatest squared gap that it could want, `wants(square, number)`
/// and `add(square, number)`.
template <Real T, class Collector>
class Probe {
 public:
  ZONO_INLINE Probe(const Zone<T>& zone, const Quaternion<T>& query, Collector& collector)
      : zone_(zone), query_(query), centre_(query), collector_(collector) {}

  ZONO_INLINE const Quaternion<T>& centre() const { return centre_; }
  ZONO_INLINE const Collector& collector() const { return collector_; }

  ZONO_INLINE float reach() const { return reach_of(static_cast<float>(collector_.bound())); }

  ZONO_INLINE void flip() {
    centre_ = scaled(centre_, T{-1});
    is_flipped_ = !is_flipped_;
  }

  ZONO_INLINE void look_from_first_image() { look_from(0); }

  /// Skips images that are out of reach of the zone. Returns false after the last.
  ZONO_INLINE bool look_from_next_image() {
    const int image = next_in_reach(image_ + 1, reach());
    if (image == zone_.image_count()) {
      return false;
    }
    look_from(image);
    return true;
  }

  static constexpr bool kHasVectorScan =
      !kIsOnGpu && requires(Collector collector) { collector.keep_least(0); };

  /// The one nearest row is found whichever views offer it.
  static constexpr bool kWantsOne = requires { requires Collector::kWantsOne; };

  /// Vectors may take more rows than were asked for, and a row twice. That does no harm to a search
  /// for the one nearest.
  void scan_by_vectors(const Rows<T>& rows, std::span<const Stretch> stretches) {
    collector_.keep_least(least_key(rows, stretches, centre_));
  }

  ZONO_INLINE void scan(const Rows<T>& rows, std::uint32_t begin, std::uint32_t end) {
    if constexpr (kHasVectorScan) {
      scan_by_vectors(rows, std::array{Stretch{begin, end}});
      return;
    } else if constexpr (kWantsOne) {
      if (add_least(rows, begin, end)) {
        return;
      }
    } else if constexpr (requires { collector_.make_room(kAtOnce); }) {
      // Then no row within the bound can be nearer to another view.
      if (collector_.bound() < zone_.unambiguous) {
        queue_all(rows, begin, end);
        return;
      }
    }
    offer_all(rows, begin, end);
  }

 private:
  static constexpr int kAtOnce = 4;

  /// The squared gaps of a few rows, whose loads are under way together. Past the end, infinity.
  ZONO_INLINE std::array<T, kAtOnce> measure(const Rows<T>& rows, std::uint32_t first,
                                             std::uint32_t end) const {
    std::array<Quaternion<T>, kAtOnce> loaded{};
    each<kAtOnce>([&](int i) {
      if (i == 0 || first + i < end) {
        loaded[i] = rows.rotations[index_t{first} + i];
      }
    });
    std::array<T, kAtOnce> squares;
    each<kAtOnce>([&](int i) {
      const T square = squared_gap(loaded[i], centre_);
      squares[i] = i == 0 || first + i < end ? square : std::numeric_limits<T>::infinity();
    });
    return squares;
  }

  ZONO_INLINE void offer_all(const Rows<T>& rows, std::uint32_t begin, std::uint32_t end) {
    for (std::uint32_t first = begin; first < end; first += kAtOnce) {
      const std::array<T, kAtOnce> squares = measure(rows, first, end);
      unsigned are_within = 0;
      each<kAtOnce>([&](int i) {
        are_within |= static_cast<unsigned>(squares[i] <= collector_.bound()) << i;
      });
      for (; are_within != 0; are_within &= are_within - 1) {
        const int i = lowest_bit(are_within);
        offer(rows, first + i, component<T>({squares}, i));
      }
    }
  }

  /// Reads one number at most. Returns false, and adds nothing, if numbers must decide a tie.
  ZONO_INLINE bool add_least(const Rows<T>& rows, std::uint32_t begin, std::uint32_t end) {
    T least = collector_.bound();
    std::uint32_t place = end;
    bool has_tie = false;
    for (std::uint32_t first = begin; first < end; first += kAtOnce) {
      const std::array<T, kAtOnce> squares = measure(rows, first, end);
      each<kAtOnce>([&](int i) {
        has_tie |= squares[i] == least;
        place = squares[i] < least ? first + i : place;
        least = lesser(least, squares[i]);
      });
    }
    if (place != end && !has_tie) {
      collector_.add(least, rows.numbers[place]);
    }
    return !has_tie;
  }

  /// Reads all numbers beside their rows, since many will be wanted. It goes backwards, so that the
  /// rows that fill up the last few are in bounds too: no part is shorter than `kAtOnce`.
  ZONO_INLINE void queue_all(const Rows<T>& rows, std::uint32_t begin, std::uint32_t end) {
    while (end > begin) {
      const std::uint32_t first = greater<std::uint32_t>(end, kAtOnce) - kAtOnce;
      collector_.make_room(kAtOnce);
      std::array<Quaternion<T>, kAtOnce> loaded;
      std::array<std::uint32_t, kAtOnce> numbers;
      each<kAtOnce>([&](int i) {
        loaded[i] = (rows.rotations + first)[i];
        numbers[i] = (rows.numbers + first)[i];
      });
      std::array<T, kAtOnce> squares;
      each<kAtOnce>([&](int i) { squares[i] = squared_gap(loaded[i], centre_); });
      each<kAtOnce>([&](int i) {
        if (squares[i] <= collector_.bound() && first + i - begin < end - begin) {
          collector_.queue(squares[i], numbers[i]);
        }
      });
      end = first;
    }
  }

  /// The first from `image` on that is within reach of the zone, or their number.
  ZONO_INLINE int next_in_reach(int image, float reach) const {
    if (zone_.is_folded()) {
      // A row is no farther from the pole than its own image that is near the query, so an
      // image in reach is at most two arcs of that reach farther out than the query.
      const float arcs = 2.3F * reach;
      const auto cosine = static_cast<float>(std::abs(dot(query_, zone_.images.poles.members[0])));
      const float sine = quick_root(greater(1.000001F - cosine * cosine, 0.0F));
      const T least_cosine = cosine - arcs * (sine + arcs / 2) - 1e-6F;
      while (image < zone_.image_count() &&
             std::abs(dot(query_, zone_.images.poles.members[image])) < least_cosine) {
        ++image;
      }
    }
    return image;
  }

  ZONO_INLINE void look_from(int image) {
    image_ = image;
    centre_ = zone_.image_of(image, query_);
    is_flipped_ = false;
  }

  ZONO_INLINE void offer(const Rows<T>& rows, std::uint32_t place, T square) {
    const std::uint32_t number = rows.numbers[place];
    if (collector_.wants(square, number) && (kWantsOne || square < zone_.unambiguous ||
                                             is_nearest_view(rows.rotations[place], square))) {
      collector_.add(square, number);
    }
  }

  /// Of views that are equally near, the first counts.
  ZONO_INLINE bool is_nearest_view(const Quaternion<T>& row, T square) const {
    const int own = 2 * image_ + static_cast<int>(is_flipped_);
    const float reach = reach_of(static_cast<float>(square));
    ZONO_NO_UNROLL
    for (int image = 0; image < zone_.image_count(); image = next_in_reach(image + 1, reach)) {
      if (has_nearer_sign(row, zone_.image_of(image, query_), 2 * image, own, square)) {
        return false;
      }
    }
    return true;
  }

  const Zone<T>& zone_;
  Quaternion<T> query_;
  Quaternion<T> centre_;
  int image_ = 0;
  bool is_flipped_ = false;
  Collector& collector_;
};

}  // namespace zono::so3
