#include "properties/targets/machine_target.h"

#include "properties/trace/recorder.h"

namespace leakloop {
namespace {

class MachineTarget final : public Target {
 public:
  MachineTarget(std::string name, MachineFactory factory)
      : name_(std::move(name)), factory_(std::move(factory)) {}

  std::string name() const override { return name_; }

  Trace run(const loop::Program& program, const Plan& plan) override {
    loop::Heap heap;
    const std::unique_ptr<loop::Machine> machine = factory_(heap);
    Recorder recorder(program, heap, *machine, plan);
    try {
      recorder.set_up();
      while (recorder.iterate()) {
      }
    } catch (const std::logic_error& error) {
      recorder.trace().crash = error.what();
    }
    return recorder.finish();
  }

 private:
  std::string name_;
  MachineFactory factory_;
};

}  // namespace

std::unique_ptr<Target> machine_target(std::string name, MachineFactory factory) {
  return std::make_unique<MachineTarget>(std::move(name), std::move(factory));
}

}  // namespace leakloop
