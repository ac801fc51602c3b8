#pragma once

#include <optional>

#include "core/call/shape.hpp"

namespace zono::lattice {

/// Checks that an argument is (..., n, d) with d in 1..16, and returns its batch shape.
Shape batch_of_points(const char* name, const Shape& shape);

/// The same for points that go with `positions`. Returns the batch shape of both together.
Shape batch_beside(const char* name, const Shape& shape, const Shape& positions);

/// How the arguments of one filter broadcast. A batch axis along which only the values vary becomes
/// more channels, so that those items share one lattice.
class Shapes {
 public:
  /// `values_name` is for errors. Throws `std::invalid_argument` if the shapes disagree.
  Shapes(const char* values_name, const Shape& values, const Shape& positions,
         const std::optional<Shape>& queries);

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
