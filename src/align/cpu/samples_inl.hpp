// The source's samples under a pose, with lanes over the samples. The search needs only floats.

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<std::int32_t> kInts;
constexpr int kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
using Triple = std::array<Floats, 3>;

HWY_INLINE Floats all(double value) { return hn::Set(kFloats, static_cast<float>(value)); }

HWY_INLINE Floats dot(const Triple& a, const Triple& b) {
  return hn::MulAdd(a[2], b[2], hn::MulAdd(a[1], b[1], hn::Mul(a[0], b[0])));
}

/// The whole part, within [0, side).
HWY_INLINE Ints place_among(int side, Floats value) {
  return hn::Min(hn::Max(hn::ConvertTo(kInts, value), hn::Zero(kInts)), hn::Set(kInts, side - 1));
}

class Mover {
 public:
  explicit Mover(const Pose& pose) {
    for (int axis = 0; axis < 3; ++axis) {
      const Vector3 row = pose.rotation.row(axis);
      rows_[axis] = {all(row[0]), all(row[1]), all(row[2])};
      shift_[axis] = all(pose.translation[axis]);
    }
  }

  HWY_INLINE Triple positions(const SampleRows& samples, int first) const {
    const auto [x, y, z] = turned(samples.positions, first);
    return {hn::Add(x, shift_[0]), hn::Add(y, shift_[1]), hn::Add(z, shift_[2])};
  }

  HWY_INLINE Triple normals(const SampleRows& samples, int first) const {
    return turned(samples.normals, first);
  }

 private:
  HWY_INLINE Triple turned(const SampleRows::Axes& axes, int first) const {
    const Triple own = {hn::LoadU(kFloats, &axes[0][first]), hn::LoadU(kFloats, &axes[1][first]),
                        hn::LoadU(kFloats, &axes[2][first])};
    return {dot(rows_[0], own), dot(rows_[1], own), dot(rows_[2], own)};
  }

  std::array<Triple, 3> rows_;
  Triple shift_;
};
