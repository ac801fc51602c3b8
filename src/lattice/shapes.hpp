#pragma once

#include <vector>

#include "core/call/match.hpp"
#include "core/call/shape.hpp"

namespace zono::lattice {

/// How the arguments of one filter broadcast. A batch axis along which only the values vary becomes
/// more channels, so that those items share one lattice.
class Shapes {
 public:
  Shapes(const Match& filter, const Shape& positions);

  /// The batch shape of the lattice.
  const Shape& items() const { return items_; }

  /// Channels, with the axes that became channels.
  index_t channels() const { return channels_; }

  Layout values() const { return channels_last(sources_); }
  Layout result() const { return channels_last(results_); }

 private:
  Layout channels_last(index_t points) const;

  Shape items_;
  Shape batch_;
  std::vector<int> channel_axes_;
  index_t sources_;
  index_t results_;
  index_t own_channels_;
  index_t channels_;
};

}  // namespace zono::lattice
