// How much memory the host can still give this process.

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <string>

#include "core/parallel/cpu_backend.hpp"
#include "core/runtime/control_groups.hpp"
#include "core/runtime/host_pool.hpp"
#include "core/runtime/text.hpp"
#include "zono/array.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

using Path = std::filesystem::path;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr double kAlwaysGranted = 64 << 20;

double system_room(double wanted) {
  const double available =
      1024 * read_number("/proc/meminfo", "MemAvailable:").value_or(kUnlimited);
  if (available >= wanted) {
    return available;
  }
  return available + 1024 * read_number("/proc/meminfo", "SwapFree:").value_or(0);
}

/// The names that one version of control groups uses.
struct CgroupFiles {
  const char* limit;
  const char* usage;
  const char* statistic_prefix;
};

constexpr CgroupFiles kCgroupVersions[] = {
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
    {"memory.max", "memory.current", ""},
};

double room_in_group(const ControlGroup& group, double wanted) {
  const CgroupFiles& files = kCgroupVersions[group.version - 1];
  const Path& folder = group.folder;
  const auto limit = read_number(folder / files.limit);
  if (!limit) {
    return kUnlimited;
  }
  const double unused = *limit - read_number(folder / files.usage).value_or(0);
  if (unused >= wanted) {
    return unused;
  }
  const auto statistic = [&](const std::string& name) {
    return read_number(folder / "memory.stat", files.statistic_prefix + name + " ").value_or(0);
  };
  const double file_cache = statistic("active_file") + statistic("inactive_file");
  return unused + file_cache;
}

double cgroup_room(double wanted) {
  double room = kUnlimited;
  for (const ControlGroup& group : control_groups("memory")) {
    room = std::min(room, room_in_group(group, wanted));
  }
  return room;
}

double address_room() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return kUnlimited;
  }
  const double mapped = read_number("/proc/self/statm").value_or(0) * getpagesize();
  return static_cast<double>(limit.rlim_cur) - mapped;
}

/// Counts no further than `wanted`, as the kernel is slow to write these files.
double measure_room(double wanted) {
  const double room = std::min({wanted, system_room(wanted), cgroup_room(wanted), address_room()});
  return std::max(0.0, room);
}

}  // namespace

double CpuBackend::capacity(double wanted) {
  if (wanted <= kAlwaysGranted) {
    return wanted;
  }
  const double room = measure_room(wanted);
  return wanted > room && empty_host_pool() ? measure_room(wanted) : room;
}

void require_room(double bytes) {
  if (const double room = CpuBackend::capacity(bytes); bytes > room) {
    throw MemoryError(concatenate("this needs ", format_bytes(bytes), " of memory, but only ",
                                  format_bytes(room), " is available"));
  }
}

}  // namespace zono
