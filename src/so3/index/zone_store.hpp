#pragma once

#include "so3/front_end.hpp"
#include "so3/index/zone.hpp"

namespace zono::so3 {

/// Owns a `Zone`.
template <Real T>
class ZoneStore {
 public:
  ZoneStore(const Context& context, const Convention& convention);

  Zone<T> view;

 private:
  /// The poles, lefts and rights of `Moves`.
  std::array<DeviceGroup<T>, 3> images_;
  std::array<DeviceGroup<double>, 3> folds_;
};

}  // namespace zono::so3
