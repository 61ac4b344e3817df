#pragma once

#include "runtime/arena.h"
#include "runtime/program.h"

namespace ortolan::engine {

// A program worked out for one set of input shapes and wanted outputs: the shape, strides and address of every value,
// and the actions that remain to be run. Views and shape arithmetic leave no action.
class Plan {
 public:
  struct Action {
    enum Kind { kRun, kCopy, kStoreElements };

    Kind kind;
    size_t step;
    size_t first_port;  // the inputs, and then the outputs
    size_t input_count;
    size_t output_count;
    const Fact* fact = nullptr;
  };

  Plan(const Program& program, Allocator* allocator);

  // Whether the last plan is complete, rests on nothing but shapes, and was made for these.
  bool is_reusable_for(std::span<const Tensor* const> inputs, std::span<const size_t> wanted) const;

  // Returns the number of an input that the wanted outputs need and that is missing, if any is.
  std::optional<size_t> start(std::span<const Tensor* const> inputs, std::span<const size_t> wanted);
  bool is_complete() const { return next_step_ == program_.steps.size() && !awaits_shapes_; }

  // Plans onward until a shape depends on a value. All earlier actions must have been run, and the new ones replace
  // them.
  void extend();

  // Where the wanted outputs that the new actions compute in place should go, given their type and shape.
  using OutputMemory = FunctionRef<std::byte*(size_t wanted, const Tensor& like)>;
  // Completes the addresses that the actions use.
  void bind(std::span<const Tensor* const> inputs, OutputMemory output_memory);

  const std::vector<Action>& actions() const { return actions_; }
  Ports<Tensor> ports(const Action& action) const;
  const Tensor& output(size_t wanted) const { return slots_[program_.outputs[wanted_[wanted]]].tensor; }

  // Lets go of memory that steps allocated for themselves.
  void release_step_memory() { step_memory_.clear(); }

 private:
  static constexpr int kNone = -1;
  static constexpr size_t kForever = SIZE_MAX;

  struct Slot {
    Tensor tensor;
    Fact fact;
    size_t last_use = 0;
    int buffer = kNone;    // none for constants and their views, whose addresses are final
    int64_t offset = 0;    // in bytes
    Slot* copy = nullptr;  // the same elements in another layout, while that is still there
  };

  struct Buffer {
    enum Home { kArena, kInput, kOutput, kStep };

    Home home;
    size_t index;  // of an input
    int64_t bytes;
    size_t first_step;
    size_t last_step;
    bool is_overwritten = false;
    std::byte* address = nullptr;  // of an output
    Arena::Place place = {};
  };

  void choose_steps(std::span<const size_t> wanted);
  bool infer(const Program::Step& step, bool may_read_values);
  void arrange(const Program::Step& step, bool knows_shapes);
  Slot& copy_of(Slot& source, const Arrangement::Copy& layout);
  bool overwrite_an_input(const Arrangement& arrangement, Slot& output);
  void give_buffer(Slot& slot);
  void share_buffer(Slot& slot, const Slot& source, int64_t offset);
  void add_action(Action::Kind kind, std::span<Slot* const> inputs, std::span<Slot* const> outputs);
  void adopt_step_memory();
  void place_buffers();
  bool is_movable(int buffer) const { return buffer >= first_new_buffer_ && buffers_[buffer].home == Buffer::kArena; }

  const Program& program_;
  Allocator* allocator_;
  Assumptions no_assumptions_;
  std::vector<Slot> slots_;
  std::deque<Slot> copies_;
  size_t copies_used_ = 0;

  std::vector<size_t> wanted_;
  std::vector<bool> is_step_needed_;
  std::vector<bool> is_slot_needed_;

  size_t next_step_ = 0;
  bool awaits_shapes_ = false;  // the last action gives its outputs their shapes and memory
  bool is_reusable_ = false;
  int first_new_buffer_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<int> live_buffers_;
  std::vector<Slot*> new_slots_;
  std::vector<Slot*> external_slots_;
  std::vector<std::pair<int, size_t>> new_outputs_;
  std::vector<Memory> step_memory_;
  std::vector<Action> actions_;
  std::vector<Tensor*> ports_;
  Arena arena_;

  // The step being planned.
  std::vector<Slot*> in_slots_;
  std::vector<Slot*> out_slots_;
  std::vector<const Fact*> in_facts_;
  std::vector<Fact*> out_facts_;
};

}  // namespace ortolan::engine
