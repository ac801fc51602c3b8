#pragma once

#include <functional>
#include <memory>
#include <string>

namespace zono::optimize {

/// A solver that is loaded on some device.
struct Program {
  Program() = default;
  virtual ~Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
};

/// The program that was made for this key, if it is among those used last; else `make()`.
std::shared_ptr<const Program> cached_in_memory(
    const std::string& key, const std::function<std::shared_ptr<const Program>()>& make);

/// The bytes that any process has stored under this key; else `make()`, which are stored if the
/// folder can be written. Entries are code, so one that is damaged, that another user owns or that
/// others may write is made again.
std::string cached_on_disk(const std::string& key, const std::function<std::string()>& make);

}  // namespace zono::optimize
