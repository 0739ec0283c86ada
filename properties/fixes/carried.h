#pragma once

#include "properties/loop/program.h"
#include "properties/trace/report.h"

namespace leakloop {

/// A place in which a loop passes tensors from one iteration to the next.
struct Carried {
  std::string variable;
  std::string path;       ///< how the loop's own code can name it, such as "model.cells[0].state"
  std::string_view kind;  ///< "tensor", or the type of a container of tensors
  bool has_graph = false;
};

/// Those at the end of the last iteration that the report has seen to its end.
std::vector<Carried> carried_tensors(const loop::Program& program, const Report& report,
                                     const loop::Budget& budget);

}  // namespace leakloop
