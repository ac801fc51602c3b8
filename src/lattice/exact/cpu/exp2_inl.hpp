// 2^x for vectors. This is included in Highway's namespace, once for each instruction set.

/// For x below 100. It is 0 from `least` down, by default since products of such results would be
/// subnormal and slow.
template <class Tag, class Vector>
HWY_INLINE Vector quick_exp2(Tag tag, Vector x,
                             int least = std::is_same_v<hn::TFromD<Tag>, float> ? -60 : -500) {
  using T = hn::TFromD<Tag>;
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;

  // The sum's last bits are the nearest whole number.
  const Vector shifter = hn::Set(tag, static_cast<T>(std::uint64_t{3} << (kFractionBits - 1)));
  const Vector shifted = x + shifter;
  const Vector fraction = x - (shifted - shifter);

  // The minimax polynomial on [-1/2, 1/2], right to 1e-7; in double precision Taylor's, to 1e-14.
  static constexpr auto kCoefficients = [] {
    if constexpr (kIsFloat) {
      // NOLINTBEGIN(modernize-use-std-numbers): the second is only near ln 2.
      return std::array{1.0F,          0.693146978F,   0.240222421F,
                        0.0555073374F, 0.00967151281F, 0.00132647272F};
      // NOLINTEND(modernize-use-std-numbers)
    } else {
      std::array<double, 12> terms = {1};
      for (std::size_t i = 1; i < terms.size(); ++i) {
        terms[i] = terms[i - 1] * std::numbers::ln2 / static_cast<double>(i);
      }
      return terms;
    }
  }();
  constexpr int kDegree = kCoefficients.size() - 1;
  Vector power = hn::Set(tag, kCoefficients[kDegree]);
  each<kDegree>([&](int i) {
    power = hn::MulAdd(power, fraction, hn::Set(tag, kCoefficients[kDegree - 1 - i]));
  });

  const hn::RebindToUnsigned<Tag> bits;
  const auto exponent = hn::ShiftLeft<kFractionBits>(hn::BitCast(bits, shifted));
  return hn::IfThenElseZero(x > hn::Set(tag, least),
                            hn::BitCast(tag, hn::BitCast(bits, power) + exponent));
}
