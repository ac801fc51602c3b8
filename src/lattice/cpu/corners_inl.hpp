// Loops over a group's entries. This is included in Highway's namespace, once for each instruction
// set.

/// Calls `body(entry)` for each corner of a group's point, three to a turn of the loop.
template <class Body>
HWY_INLINE void in_threes(index_t lane, index_t entries, const Body& body) {
  index_t entry = lane;
  for (; entry + 2 * kGroup < entries; entry += 3 * kGroup) {
    body(entry);
    body(entry + kGroup);
    body(entry + 2 * kGroup);
  }
  for (; entry < entries; entry += kGroup) {
    body(entry);
  }
}

/// An order of a group's lanes in which neighbours lie apart. They share corners, and one's sum
/// would wait for the other's.
constexpr int apart(int turn) { return turn % 4 * (kGroup / 4) + turn / 4; }
