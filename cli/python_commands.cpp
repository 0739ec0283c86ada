#include "cli/commands.h"
#include "properties/plumbing/process.h"

namespace leakloop::cli {

int run_in_python(std::vector<std::string> arguments) {
  // If --python names another one, the package hands over to that in turn.
  arguments.insert(arguments.begin(), {find_python(""), python_entry()});
  become(std::move(arguments));
}

}  // namespace leakloop::cli
