#include "optimize/compiled/includes.hpp"

#include <algorithm>
#include <cctype>

#include "core/runtime/text.hpp"
#include "zono/optimize.hpp"

namespace zono::optimize {
namespace {

/// A line as the preprocessor sees it, which may span several of the text.
struct Line {
  /// Without comments and white space.
  std::string code;

  std::size_t end;
};

Line line_at(std::string_view text, std::size_t place) {
  std::string code;
  bool is_comment = false;
  bool is_quoted = false;
  while (place < text.size() && text[place] != '\n' && text[place] != '\r') {
    const std::string_view rest = text.substr(place);
    if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) {
      place += rest.find('\n') + 1;
    } else if (!is_comment && !is_quoted && rest.starts_with("/*")) {
      place += std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    } else {
      is_comment |= !is_quoted && rest.starts_with("//");
      is_quoted = is_quoted != (rest.front() == '"');
      if (!is_comment && std::isspace(static_cast<unsigned char>(rest.front())) == 0) {
        code += rest.front();
      }
      ++place;
    }
  }
  return {code, place};
}

bool reads_a_file(std::string_view code) {
  if (!code.starts_with('#') && !code.starts_with("%:")) {
    return false;
  }
  code.remove_prefix(code.starts_with('#') ? 1 : 2);
  return code.starts_with("include") || code.starts_with("import") || code.starts_with("embed");
}

}  // namespace

std::string without_includes(std::string_view objective) {
  std::string text(objective);
  for (std::size_t start = 0; start < text.size();) {
    const auto [code, end] = line_at(objective, start);
    if (code == "#include<math.h>") {
      // Line ends stay, so that the compiler's log counts as the user does.
      std::replace_if(&text[start], &text[end], [](char c) { return c != '\n'; }, ' ');
    } else if (reads_a_file(code)) {
      const auto number = std::ranges::count(objective.substr(0, start), '\n') + 1;
      throw CompileError(concatenate("line ", number,
                                     " of the objective has an #include other than <math.h>: "
                                     "paste that file's text in its place"));
    }
    start = end + 1;
  }
  return text;
}

}  // namespace zono::optimize
