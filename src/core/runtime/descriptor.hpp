#pragma once

#include <unistd.h>

#include <array>
#include <string>
#include <string_view>

namespace zono {

/// Owns an open file, for what streams cannot do: set and read its mode, or keep it in memory.
class Descriptor {
 public:
  /// Takes what `open` returned, even if that failed.
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }

  /// Up to the end, or to an error.
  std::string read_all() const {
    std::string bytes;
    std::array<char, 1 << 14> block{};
    for (ssize_t count = 0; (count = read(number_, block.data(), block.size())) > 0;) {
      bytes.append(block.data(), count);
    }
    return bytes;
  }

  /// Tells whether it could.
  bool write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(number_, bytes.data(), bytes.size());
      if (count <= 0) {
        return false;
      }
      bytes.remove_prefix(count);
    }
    return true;
  }

 private:
  int number_;
};

}  // namespace zono
