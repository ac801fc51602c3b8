#include "optimize/compiled/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "core/runtime/descriptor.hpp"
#include "core/runtime/text.hpp"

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
  // Without O_NONBLOCK, a pipe of that name would hold the process for good.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return std::nullopt;
  }
  const std::string whole = file.read_all();
  const std::string rest = whole.substr(whole.find('\n') + 1);
  if (!whole.starts_with(digest(rest) + '\n') || !rest.starts_with(key + '\0')) {
    return std::nullopt;
  }
  return rest.substr(key.size() + 1);
}

void make_private_folders(const Path& folder) {
  Path so_far;
  for (const Path& part : folder) {
    so_far /= part;
    mkdir(so_far.c_str(), S_IRWXU);
  }
}

void write_entry(const Path& path, const std::string& key, const std::string& bytes) {
  make_private_folders(path.parent_path());
  std::string temporary = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));  // Its mode is 0600.
  if (file.number() < 0) {
    return;
  }
  const std::string rest = key + '\0' + bytes;
  if (!file.write_all(digest(rest) + '\n' + rest) || rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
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
