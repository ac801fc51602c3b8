#include "optimize/compiled/cache.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <list>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "core/text.hpp"

namespace zono::optimize {
namespace {

using Path = std::filesystem::path;

std::optional<Path> cache_folder() {
  for (const auto& [variable, below] :
       {std::pair("ZONO_CACHE_DIR", ""), std::pair("XDG_CACHE_HOME", "zono"),
        std::pair("HOME", ".cache/zono")}) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != '\0') {
      return Path(value) / below;
    }
  }
  return std::nullopt;
}

std::string digest(const std::string& bytes) {
  return concatenate(std::hex, std::hash<std::string>()(bytes));
}

// An entry is a line with the digest of the rest, then the whole key, and then the bytes.

std::optional<std::string> read_entry(const Path& path, const std::string& key) {
  std::ifstream file(path, std::ios::binary);
  std::string stated;
  std::getline(file, stated);
  const std::string rest = concatenate(file.rdbuf());
  if (stated != digest(rest) || !rest.starts_with(key + '\0')) {
    return std::nullopt;
  }
  return rest.substr(key.size() + 1);
}

void write_entry(const Path& path, const std::string& key, const std::string& bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::random_device random;
  const Path temporary = concatenate(path.string(), '.', random(), random(), ".tmp");
  const std::string rest = key + '\0' + bytes;
  std::ofstream file(temporary, std::ios::binary);
  file << digest(rest) << '\n' << rest;
  file.close();
  if (file) {
    std::filesystem::rename(temporary, path, ignored);
  }
  std::filesystem::remove(temporary, ignored);
}

}  // namespace

std::shared_ptr<const Program> cached_in_memory(
    const std::string& key, const std::function<std::shared_ptr<const Program>()>& make) {
  constexpr std::size_t kKept = 128;
  using Entry = std::pair<std::string, std::shared_ptr<const Program>>;
  static std::mutex mutex;
  static auto& newest_first = *new std::list<Entry>();  // So that exit leaves the drivers alone.

  std::unique_lock lock(mutex);
  if (const auto found = std::ranges::find(newest_first, key, &Entry::first);
      found != newest_first.end()) {
    newest_first.splice(newest_first.begin(), newest_first, found);
    return found->second;
  }
  lock.unlock();
  std::shared_ptr<const Program> program = make();
  lock.lock();
  newest_first.emplace_front(key, program);
  newest_first.resize(std::min(newest_first.size(), kKept));
  return program;
}

std::string cached_on_disk(const std::string& key, const std::function<std::string()>& make) {
  const std::optional<Path> folder = cache_folder();
  if (!folder) {
    return make();
  }
  const Path path = *folder / digest(key);
  if (std::optional<std::string> stored = read_entry(path, key)) {
    return std::move(*stored);
  }
  std::string bytes = make();
  write_entry(path, key, bytes);
  return bytes;
}

}  // namespace zono::optimize
