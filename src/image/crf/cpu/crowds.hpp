#pragma once

namespace zono::image::crf {

/// A running sum in float32 loses digits with its length. So a candidate that more of a tile's
/// points share is *crowded*, and its sum moves to a total after each run of so many points.
constexpr int kLongestSum = 128;

}  // namespace zono::image::crf
