#pragma once

#include <locale>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>

#include "zono/types.hpp"

namespace zono {

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void throw_invalid(const Parts&... parts) {
  throw std::invalid_argument(concatenate(parts...));
}

/// "3, 4"
std::string format_indices(std::span<const index_t> indices);

/// "(3, 4)"
std::string format_shape(std::span<const index_t> shape);

/// "1.5 GiB"
std::string format_bytes(double bytes);

}  // namespace zono
