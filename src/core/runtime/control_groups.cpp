#include "core/runtime/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

namespace zono {

using Path = std::filesystem::path;

std::vector<ControlGroup> control_groups(const std::string& controller) {
  const Path mounts = "/sys/fs/cgroup";
  std::vector<ControlGroup> groups;
  std::ifstream memberships("/proc/self/cgroup");
  // A line is "4:cpu,cpuacct:/path" in version 1, and "0::/path" in version 2.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    const int version = controllers.empty() ? 2 : 1;
    const std::string listed = ',' + controllers + ',';
    if (version == 1 && listed.find(',' + controller + ',') == std::string::npos) {
      continue;
    }
    groups.push_back({version == 1 ? mounts / controller : mounts, version});
    for (const Path& part : Path(path).relative_path()) {
      groups.push_back({groups.back().folder / part, version});
    }
  }
  return groups;
}

std::optional<double> read_number(const Path& path, const std::string& label) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    double number = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) {
      return number;
    }
  }
  return std::nullopt;
}

double cpu_quota() {
  double least = std::numeric_limits<double>::infinity();
  for (const auto& [folder, version] : control_groups("cpu")) {
    // Without a quota, version 1 has -1 and version 2 a word.
    double quota = 0;
    double period = 0;
    if (version == 1) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    } else {
      std::ifstream(folder / "cpu.max") >> quota >> period;
    }
    if (quota > 0 && period > 0) {
      least = std::min(least, quota / period);
    }
  }
  return least;
}

}  // namespace zono
