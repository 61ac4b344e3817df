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
    const Operator* op;
    size_t first_port;  // the inputs, and then the outputs
    size_t input_count;
    size_t output_count;
    const Fact* fact = nullptr;
    Memo* memo = nullptr;
  };

  Plan(const Program& program, Allocator* allocator);

  // Whether the plan was started for these shapes and outputs.
  bool fits(std::span<const Tensor* const> inputs, std::span<const size_t> wanted) const;
  // Returns the number of an input that the wanted outputs need and that is missing, if any is.
  std::optional<size_t> start(std::span<const Tensor* const> inputs, std::span<const size_t> wanted);

  void rewind() { next_part_ = 0; }
  bool is_complete() const { return next_part_ > 0 && marks_[next_part_].step == program_.steps.size(); }

  // Where the wanted outputs that a part computes in place should go, given their type and shape.
  using OutputMemory = FunctionRef<std::byte*(size_t wanted, const Tensor& like)>;
  // The actions up to the next shape that depends on a value, with all their addresses. All earlier ones must have been
  // run. A part is planned anew only if the shapes or values that it rests on have changed since the last run.
  std::span<const Action> next_part(std::span<const Tensor* const> inputs, OutputMemory output_memory);

  Ports<Tensor> ports(const Action& action) const {
    Tensor* const* first = ports_.data() + action.first_port;
    return {{first, action.input_count}, {first + action.input_count, action.output_count}};
  }
  Tensor& output(size_t wanted) { return slots_[program_.outputs[wanted_[wanted]]].tensor; }
  bool is_allocated_by_its_step(size_t wanted) const;
  // The input, if any, that an output which is computed in place may overwrite.
  std::optional<size_t> replaceable_input(size_t wanted) const;

  // Lets go of what steps allocated for themselves, but for small tensors that the next run can use again.
  void release_step_memory();
  static bool is_worth_keeping(const Tensor& tensor);

  const Arena& arena() const { return arena_; }
  // The next run must start the plan anew.
  void release_arena() {
    arena_ = {};
    is_started_ = false;
  }

 private:
  static constexpr int kNone = -1;
  static constexpr size_t kForever = SIZE_MAX;

  struct Slot {
    Tensor tensor;
    Fact fact;
    size_t last_use = 0;
    uint64_t changed_at = 0;   // when the shape, strides or known elements last did
    int buffer = kNone;        // none for constants and their views, whose addresses are final
    int64_t offset = 0;        // in bytes
    Slot* copy = nullptr;      // the same elements in another layout, while that is still there
    Slot* original = nullptr;  // of a copy
  };

  struct Buffer {
    enum Home { kArena, kInput, kOutput, kStep };

    Home home;
    size_t index;  // of an input, or of the slot that a step allocates
    int64_t bytes;
    size_t first_step;
    size_t last_step;
    bool is_overwritten = false;
    std::byte* address = nullptr;  // of an output
    Arena::Place place = {};
    std::optional<size_t> replaceable_input = {};
  };

  struct Layout {
    SmallVector<int64_t, 4> view_offsets;
    std::vector<Arrangement::Copy> copies;
    SmallVector<size_t, 4> overwritable;
  };

  // What a step's operator made of its inputs. It holds until one of those changes, so a cache that grows costs only
  // the steps that see it.
  struct Decision {
    uint64_t made_at = 0;  // zero if it rests on more than that
    bool is_whole = false;
    Layout layout;
    std::unique_ptr<Memo> memo;
  };

  // A value that a shape rule has read.
  struct Reading {
    Slot* slot;
    SmallVector<std::byte, 64> bytes;
  };

  // How far the plan had come when a part began.
  struct Mark {
    size_t step = 0;
    size_t actions = 0;
    size_t ports = 0;
    size_t buffers = 0;
    size_t copies = 0;
    size_t external_slots = 0;
    size_t outputs = 0;
    size_t readings = 0;
    bool follows_allocation = false;
    std::vector<int> live_buffers = {};
    Arena::State arena = {};
  };

  void set_mark(size_t part, bool follows_allocation);
  void return_to_mark(size_t part);
  bool adopt_allocated_shapes(const Program::Step& step);
  bool do_readings_hold(size_t part) const;
  void bind_external_slots(size_t part, std::span<const Tensor* const> inputs);
  void plan_part();
  bool read_asked_values(const Program::Step& step);
  void choose_steps(std::span<const size_t> wanted);
  void gather_slots(const Program::Step& step);
  bool decide(const Program::Step& step, Decision& decision);
  bool infer(const Program::Step& step);
  Layout arrange(const Program::Step& step);
  bool gives_only_known_elements() const;
  void add_step(const Program::Step& step, Decision& decision);
  Slot& copy_of(Slot& source, const Arrangement::Copy& layout);
  void place_first_output(const Layout& layout, Slot& output);
  bool may_overwrite(const Layout& layout, size_t input, const Tensor& result) const;
  void give_buffer(Slot& slot);
  void share_buffer(Slot& slot, const Slot& source, int64_t offset);
  void add_action(Action::Kind kind, std::span<Slot* const> inputs, std::span<Slot* const> outputs);
  void place_buffers();
  bool is_movable(int buffer) const { return buffer >= first_new_buffer_ && buffers_[buffer].home == Buffer::kArena; }

  const Program& program_;
  Allocator* allocator_;
  Assumptions no_assumptions_;
  std::vector<Slot> slots_;
  std::vector<Decision> decisions_;
  uint64_t clock_ = 0;
  std::deque<Slot> copies_;
  size_t copies_used_ = 0;

  std::vector<size_t> wanted_;
  std::vector<bool> is_step_needed_;
  std::vector<bool> is_slot_needed_;

  bool is_started_ = false;
  size_t next_part_ = 0;
  size_t planned_parts_ = 0;
  std::vector<Mark> marks_;  // valid up to the end of the planned parts
  std::vector<Reading> readings_;

  size_t next_step_ = 0;
  int first_new_buffer_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<int> live_buffers_;
  std::vector<Slot*> new_slots_;
  std::vector<Slot*> external_slots_;
  std::vector<std::pair<int, size_t>> new_outputs_;
  std::vector<int> allocated_slots_;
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
