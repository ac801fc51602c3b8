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
  DeviceGroup<T> images_;
  DeviceGroup<double> folds_;
};

}  // namespace zono::so3
