// For sources in a folder cpu/, which include this in their namespace for each instruction set.

/// Bit i is that of lane i.
template <class Tag>
HWY_INLINE std::uint32_t bits_of(Tag tag, hn::Mask<Tag> mask) {
  static_assert(hn::MaxLanes(tag) <= 16);
  std::array<std::uint8_t, 8> bytes{};
  hn::StoreMaskBits(tag, mask, bytes.data());
  return bytes[0] | (hn::MaxLanes(tag) > 8 ? bytes[1] << 8 : 0);
}
