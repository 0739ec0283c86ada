#include "cli/commands.h"
#include "properties/plumbing/process.h"

namespace leakloop::cli {

int watch(std::vector<std::string> arguments) {
  // If --python names another one, the package hands over to that in turn.
  arguments.insert(arguments.begin(), {find_python(""), python_entry(), "watch"});
  become(std::move(arguments));
}

}  // namespace leakloop::cli
