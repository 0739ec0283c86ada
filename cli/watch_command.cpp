#include <unistd.h>

#include "cli/commands.h"

namespace leakloop::cli {

int watch(std::vector<std::string> arguments) {
  // If --python names another one, the package hands over to that in turn.
  arguments.insert(arguments.begin(), {find_python(""), python_entry(), "watch"});
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& each) { return each.data(); });
  execv(pointers[0], pointers.data());
  throw std::system_error(errno, std::generic_category(), "cannot start " + arguments[0]);
}

}  // namespace leakloop::cli
