#include "properties/targets/engine_machine.h"

namespace leakloop {

std::unique_ptr<loop::Machine> make_engine_machine(engine::Context& context, loop::Heap& heap) {
  return std::make_unique<EngineMachine>(context, heap);
}

}  // namespace leakloop
