#include "optimize/compiled/host_compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

#include "core/text.hpp"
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
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  while (error == 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return error == 0;
}

std::string compile(const std::string& text) {
  const TemporaryFolder folder;
  const std::string source = folder.write("solver.cpp", text);
  const char* chosen = std::getenv("CXX");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  for (const char* compiler :
       is_chosen ? std::vector{chosen} : std::vector{"c++", "g++", "clang++"}) {
    std::istringstream command(concatenate(compiler, ' ', kFlags));
    std::vector<std::string> words(std::istream_iterator<std::string>(command), {});
    words.insert(words.end(), {source, "-o", folder.path_of("solver.so")});
    if (run_to_end(words, folder.path_of("log"))) {
      // The exit status is lost in a process that ignores SIGCHLD, but the output tells as much.
      std::string library = folder.read("solver.so");
      if (library.empty()) {
        throw_not_compiled(folder.read("log"));
      }
      return library;
    }
  }
  throw NoCompilerError(
      "an Objective needs a C++ compiler to run on the CPU: install g++, or set CXX");
}

}  // namespace

HostProgram::HostProgram(const std::string& text) {
  utsname system{};
  uname(&system);
  // Machines may share the cache, and a library runs only with a C library at least as new.
  const std::string key = concatenate(system.machine, gnu_get_libc_version(), kFlags, '\n', text);
  const std::string bytes = cached_on_disk(key, [&] { return compile(text); });
  library_ = dlopen(TemporaryFolder().write("solver.so", bytes).c_str(), RTLD_NOW);
  if (library_ == nullptr) {
    throw DeviceError(concatenate("the compiled objective could not be loaded: ", dlerror()));
  }
  entry_ = reinterpret_cast<Entry*>(dlsym(library_, "zono_entry"));
}

HostProgram::~HostProgram() { dlclose(library_); }

}  // namespace zono::optimize
