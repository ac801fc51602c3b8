#include "optimize/compiled/cpu/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <vector>

#include "core/runtime/descriptor.hpp"
#include "core/runtime/text.hpp"
#include "optimize/compiled/source.hpp"

namespace zono::optimize {
namespace {

using Path = std::filesystem::path;

constexpr const char* kFlags =
    "-std=c++17 -O3 -fPIC -shared -ffp-contract=off -fno-math-errno -fno-exceptions "
    "-fno-threadsafe-statics -Wno-narrowing -Wl,-z,defs";

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    path_ = (std::filesystem::temp_directory_path(error) / "zono-XXXXXX").string();
    if (error || mkdtemp(path_.data()) == nullptr) {
      throw DeviceError("compiling needs a folder for temporary files: set TMPDIR");
    }
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string path_of(const char* name) const { return Path(path_) / name; }

  std::string write(const char* name, const std::string& bytes) const {
    if (!(std::ofstream(path_of(name), std::ios::binary) << bytes << std::flush)) {
      throw DeviceError(path_of(name) + " could not be written");
    }
    return path_of(name);
  }

  std::string read(const char* name) const {
    return concatenate(std::ifstream(path_of(name), std::ios::binary).rdbuf());
  }

 private:
  std::string path_;
};

/// Runs a command without a shell, and tells whether it could be started.
bool run_to_end(std::vector<std::string> words, const std::string& log) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  while (error == 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return error == 0;
}

std::vector<std::string> words_of(const char* command) {
  std::istringstream text(command);
  return {std::istream_iterator<std::string>(text), {}};
}

struct Found {
  std::string path;
  struct stat status;
};

/// The file that a word of a command names, looked for as a shell looks for a program.
std::optional<Found> find_file(const std::string& word) {
  const auto is_file = [](Found& found) {
    return stat(found.path.c_str(), &found.status) == 0 && S_ISREG(found.status.st_mode);
  };
  if (word.find('/') != std::string::npos) {
    Found found = {word, {}};
    return is_file(found) ? std::optional(found) : std::nullopt;
  }
  const char* variable = std::getenv("PATH");
  std::istringstream folders(variable == nullptr ? "/bin:/usr/bin" : variable);
  for (std::string folder; std::getline(folders, folder, ':');) {
    Found found = {Path(folder) / word, {}};
    if (is_file(found) && access(found.path.c_str(), X_OK) == 0) {
      return found;
    }
  }
  return std::nullopt;
}

/// Every word counts, since the compiler may follow a launcher such as ccache.
std::optional<HostCompiler> compiler_of(const char* command) {
  HostCompiler compiler;
  for (const std::string& word : words_of(command)) {
    const std::optional<Found> file = find_file(word);
    if (compiler.command.empty() && !file) {
      return std::nullopt;
    }
    compiler.command.push_back(compiler.command.empty() ? file->path : word);
    compiler.identity += compiler.command.back() + ' ';
    if (file) {
      const timespec& time = file->status.st_mtim;
      compiler.identity += concatenate(file->status.st_size, ' ', time.tv_sec, ' ', time.tv_nsec);
    }
    compiler.identity += '\n';
  }
  return compiler.command.empty() ? std::nullopt : std::optional(compiler);
}

std::string compile(const HostCompiler& compiler, const std::string& text) {
  const TemporaryFolder folder;
  std::vector<std::string> words = compiler.command;
  std::ranges::copy(words_of(kFlags), std::back_inserter(words));
  words.insert(words.end(), {folder.write("solver.cpp", text), "-o", folder.path_of("solver.so")});
  if (!run_to_end(words, folder.path_of("log"))) {
    throw NoCompilerError("the C++ compiler " + words.front() + " could not be started");
  }
  // The exit status is lost in a process that ignores SIGCHLD, but the output tells as much.
  std::string library = folder.read("solver.so");
  if (library.empty()) {
    throw_not_compiled(folder.read("log"));
  }
  return library;
}

/// From memory, since the folder for temporary files may be mounted noexec.
void* load_library(const std::string& bytes) {
  const Descriptor file(memfd_create("zono-objective", MFD_CLOEXEC));
  if (!file.write_all(bytes)) {
    throw DeviceError("the compiled objective could not be put in memory");
  }
  // The loader knows a library by its name, and the numbers of descriptors come again. A folder
  // for each bit of a serial number, named "." or "", makes each name differ from all before it.
  static std::atomic<std::uint64_t> serial = 0;
  std::string name = "/proc/self/fd/";
  for (std::uint64_t bits = ++serial; bits != 0; bits >>= 1) {
    name += bits % 2 == 1 ? "./" : "/";
  }
  void* library = dlopen((name + std::to_string(file.number())).c_str(), RTLD_NOW);
  if (library == nullptr) {
    throw DeviceError(concatenate("the compiled objective could not be loaded: ", dlerror()));
  }
  return library;
}

}  // namespace

HostCompiler find_host_compiler() {
  const char* chosen = std::getenv("CXX");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  for (const char* command :
       is_chosen ? std::vector{chosen} : std::vector{"c++", "g++", "clang++"}) {
    if (std::optional<HostCompiler> compiler = compiler_of(command)) {
      return std::move(*compiler);
    }
  }
  throw NoCompilerError(
      "an Objective needs a C++ compiler to run on the CPU: install g++, or set CXX");
}

HostProgram::HostProgram(const HostCompiler& compiler, const std::string& text) {
  utsname system{};
  uname(&system);
  // Machines may share the cache, and a library runs only with a C library at least as new.
  const std::string key =
      concatenate(system.machine, gnu_get_libc_version(), compiler.identity, kFlags, '\n', text);
  library_ = load_library(cached_on_disk(key, [&] { return compile(compiler, text); }));
  entry_ = reinterpret_cast<Entry*>(dlsym(library_, "zono_entry"));
}

HostProgram::~HostProgram() { dlclose(library_); }

}  // namespace zono::optimize
