#include "core/runtime/text.hpp"

#include <array>
#include <iomanip>

namespace zono {

std::string format_indices(std::span<const index_t> indices) {
  std::string text;
  for (const index_t index : indices) {
    text += concatenate(text.empty() ? "" : ", ", index);
  }
  return text;
}

std::string format_shape(std::span<const index_t> shape) {
  return concatenate("(", format_indices(shape), shape.size() == 1 ? ",)" : ")");
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  while (bytes >= 1024 && unit + 1 < kUnits.size()) {
    bytes /= 1024;
    ++unit;
  }
  return concatenate(std::setprecision(4), bytes, " ", kUnits[unit]);
}

}  // namespace zono
