#pragma once

// Linux's control groups, by which a container limits its processes.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace zono {

struct ControlGroup {
  std::filesystem::path folder;

  /// 1 or 2, which name their files differently.
  int version;
};

/// The process's groups for a controller such as "memory", and all above them, whose limits hold
/// for it too.
std::vector<ControlGroup> control_groups(const std::string& controller);

/// The number after `label` at the start of a line; with no label, the first in the file.
std::optional<double> read_number(const std::filesystem::path& path, const std::string& label = "");

/// The least quota of the process's groups, in CPUs; infinite if there is none.
double cpu_quota();

}  // namespace zono
