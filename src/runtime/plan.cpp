#include "runtime/plan.h"

namespace ortolan::engine {

Plan::Plan(const Program& program, Allocator* allocator)
    : program_(program), allocator_(allocator), slots_(program.slot_types.size()) {
  for (size_t i = 0; i < slots_.size(); ++i) slots_[i].fact.type = program.slot_types[i];
  for (const Program::Constant& constant : program.constants) {
    Slot& slot = slots_[constant.slot];
    slot.tensor = constant.tensor;
    slot.fact = Fact::of(constant.tensor);
  }
  choose_steps({});
}

bool Plan::is_reusable_for(std::span<const Tensor* const> inputs, std::span<const size_t> wanted) const {
  if (!is_reusable_ || !std::ranges::equal(wanted, wanted_)) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] ? !slots_[i].fact.shape || inputs[i]->shape != slots_[i].tensor.shape
                  : slots_[i].fact.shape.has_value())
      return false;
  }
  return true;
}

// Lifetimes depend on the wanted outputs alone, so a new shape does not repeat this.
void Plan::choose_steps(std::span<const size_t> wanted) {
  wanted_.assign(wanted.begin(), wanted.end());
  is_step_needed_.assign(program_.steps.size(), false);
  is_slot_needed_.assign(slots_.size(), false);
  const auto use = [&](int slot, size_t step) {
    if (slot == Program::kOmitted || is_slot_needed_[slot]) return;
    is_slot_needed_[slot] = true;
    slots_[slot].last_use = step;
  };
  for (const size_t output : wanted) use(program_.outputs[output], kForever);
  for (size_t i = program_.steps.size(); i-- > 0;) {
    const Program::Step& step = program_.steps[i];
    is_step_needed_[i] = std::ranges::any_of(step.outputs, [&](int slot) { return is_slot_needed_[slot]; });
    if (!is_step_needed_[i]) continue;
    for (const int slot : step.outputs) use(slot, i);
    for (const int slot : step.inputs) use(slot, i);
  }
}

std::optional<size_t> Plan::start(std::span<const Tensor* const> inputs, std::span<const size_t> wanted) {
  is_reusable_ = false;
  if (!std::ranges::equal(wanted, wanted_)) choose_steps(wanted);
  next_step_ = 0;
  awaits_shapes_ = false;
  copies_used_ = 0;
  buffers_.clear();
  live_buffers_.clear();
  external_slots_.clear();
  arena_.reset();
  for (const size_t output : wanted) slots_[program_.outputs[output]].buffer = kNone;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Slot& slot = slots_[i];
    slot.fact = {.type = slot.fact.type};
    if (inputs[i] == nullptr && is_slot_needed_[i]) return i;
    if (inputs[i] == nullptr) continue;
    slot.tensor = inputs[i]->view(inputs[i]->shape, inputs[i]->strides);
    slot.fact.shape.emplace(slot.tensor.shape.begin(), slot.tensor.shape.end());
    slot.buffer = static_cast<int>(buffers_.size());
    slot.copy = nullptr;
    buffers_.push_back({Buffer::kInput, i, 0, 0, kForever});
    external_slots_.push_back(&slot);
  }
  return std::nullopt;
}

void Plan::extend() {
  const bool is_first_part = next_step_ == 0;
  if (awaits_shapes_) adopt_step_memory();
  actions_.clear();
  ports_.clear();
  new_slots_.clear();
  first_new_buffer_ = static_cast<int>(buffers_.size());
  bool has_read_values = false;
  for (; next_step_ < program_.steps.size() && !awaits_shapes_; ++next_step_) {
    if (!is_step_needed_[next_step_]) continue;
    const Program::Step& step = program_.steps[next_step_];
    try {
      bool knows_shapes = infer(step, false);
      if (!knows_shapes) {
        // Inputs that earlier parts have computed can be read at once. Others need this part to run first.
        if (std::ranges::any_of(in_slots_, [&](const Slot* slot) {
              return slot && slot->buffer >= first_new_buffer_ && !slot->fact.elements;
            }))
          break;
        has_read_values = true;
        knows_shapes = infer(step, true);
      }
      arrange(step, knows_shapes);
    } catch (const Error& error) {
      throw error.within(describe(step.origins, *step.op));
    }
  }
  place_buffers();
  is_reusable_ = is_first_part && is_complete() && !has_read_values;
}

bool Plan::infer(const Program::Step& step, bool may_read_values) {
  in_slots_.clear();
  in_facts_.clear();
  out_slots_.clear();
  out_facts_.clear();
  for (const int index : step.inputs) {
    Slot* slot = index == Program::kOmitted ? nullptr : &slots_[index];
    in_slots_.push_back(slot);
    in_facts_.push_back(slot ? &slot->fact : nullptr);
    if (slot && may_read_values && slot->buffer < first_new_buffer_ && !slot->fact.data)
      slot->fact.data = &slot->tensor;
  }
  for (const int index : step.outputs) out_facts_.push_back(&out_slots_.emplace_back(&slots_[index])->fact);
  Inference inference{{in_facts_, out_facts_}, no_assumptions_};
  apply_shape_rule(*step.op, inference);
  bool knows_shapes = true;
  for (Slot* slot : out_slots_) {
    knows_shapes = adopt_shape(slot->fact, slot->tensor) && knows_shapes;
    if (slot->fact.elements && !std::ranges::all_of(*slot->fact.elements, &Dim::is_constant))
      slot->fact.elements.reset();
    slot->copy = nullptr;
  }
  return knows_shapes;
}

void Plan::arrange(const Program::Step& step, bool knows_shapes) {
  if (std::ranges::all_of(out_slots_, [](const Slot* slot) { return slot->fact.elements.has_value(); })) {
    for (Slot* slot : out_slots_) {
      give_buffer(*slot);
      add_action(Action::kStoreElements, {}, {&slot, 1});
    }
    return;
  }
  SmallVector<const Tensor*, 8> inputs;
  SmallVector<Tensor*, 4> outputs;
  for (const Slot* slot : in_slots_) inputs.push_back(slot ? &slot->tensor : nullptr);
  for (Slot* slot : out_slots_) outputs.push_back(&slot->tensor);
  const Inference facts{{in_facts_, out_facts_}, no_assumptions_};
  Arrangement arrangement{{inputs, outputs}, facts};
  check(knows_shapes || dynamic_cast<const ViewOperator*>(step.op.get()) == nullptr, ErrorCode::Failed,
        "its output shape cannot be determined");
  step.op->arrange(arrangement);
  for (const Arrangement::Copy& layout : arrangement.copies)
    in_slots_[layout.input] = &copy_of(*in_slots_[layout.input], layout);

  if (!knows_shapes) {
    awaits_shapes_ = true;
    return add_action(Action::kRun, in_slots_, out_slots_);
  }
  for (size_t i = 0; i < out_slots_.size(); ++i) {
    Slot& output = *out_slots_[i];
    if (!arrangement.view_offsets.empty()) {
      share_buffer(output, *in_slots_[0], arrangement.view_offsets[i] * element_size(output.tensor.type));
    } else if (i > 0 || !overwrite_an_input(arrangement, output)) {
      give_buffer(output);
    }
  }
  const bool has_work = std::ranges::any_of(outputs, [](const Tensor* tensor) { return tensor->count() > 0; });
  if (has_work && arrangement.view_offsets.empty()) add_action(Action::kRun, in_slots_, out_slots_);
}

// Several users of one value often need the same layout, so the latest copy is kept for the next.
Plan::Slot& Plan::copy_of(Slot& source, const Arrangement::Copy& layout) {
  Slot* copy = source.buffer == kNone ? nullptr : source.copy;
  if (copy && is_movable(copy->buffer) && !buffers_[copy->buffer].is_overwritten &&
      copy->tensor.shape == layout.shape && copy->tensor.strides == layout.strides) {
    buffers_[copy->buffer].last_step = std::max(buffers_[copy->buffer].last_step, next_step_);
    return *copy;
  }
  if (copies_used_ == copies_.size()) copies_.emplace_back();
  copy = source.copy = &copies_[copies_used_++];
  copy->tensor = {source.tensor.type, layout.shape, layout.strides};
  copy->last_use = next_step_;
  give_buffer(*copy);
  if (copy->tensor.count() > 0) add_action(Action::kCopy, std::array{&source}, {&copy, 1});
  return *copy;
}

bool Plan::overwrite_an_input(const Arrangement& arrangement, Slot& output) {
  const Tensor& result = output.tensor;
  const auto is_same_place = [&](size_t input) {
    const Slot& slot = *in_slots_[input];
    return slot.offset == 0 && slot.tensor.type == result.type && slot.tensor.shape == result.shape &&
           same_layout(result.shape, slot.tensor.strides, result.strides) &&
           std::ranges::count(arrangement.overwritable, input) > 0;
  };
  for (const size_t input : arrangement.overwritable) {
    const int buffer = in_slots_[input]->buffer;
    bool is_free = is_movable(buffer) && buffers_[buffer].last_step == next_step_;
    // Any other input in that buffer must be read in just the same way.
    for (size_t other = 0; is_free && other < in_slots_.size(); ++other)
      is_free = !in_slots_[other] || in_slots_[other]->buffer != buffer || is_same_place(other);
    if (!is_free) continue;
    buffers_[buffer].is_overwritten = true;
    share_buffer(output, *in_slots_[input], 0);
    return true;
  }
  return false;
}

void Plan::give_buffer(Slot& slot) {
  slot.buffer = static_cast<int>(buffers_.size());
  slot.offset = 0;
  buffers_.push_back({Buffer::kArena, 0, slot.tensor.bytes(), next_step_, slot.last_use});
  new_slots_.push_back(&slot);
}

void Plan::share_buffer(Slot& slot, const Slot& source, int64_t offset) {
  slot.buffer = source.buffer;
  slot.offset = source.offset + offset;
  // A view of what already exists can be read by a shape rule before this part runs.
  if (source.buffer < first_new_buffer_) slot.tensor.data = source.tensor.data + offset;
  if (source.buffer == kNone) return;
  buffers_[slot.buffer].last_step = std::max(buffers_[slot.buffer].last_step, slot.last_use);
  new_slots_.push_back(&slot);
}

void Plan::add_action(Action::Kind kind, std::span<Slot* const> inputs, std::span<Slot* const> outputs) {
  actions_.push_back({kind, next_step_, ports_.size(), inputs.size(), outputs.size(), &outputs[0]->fact});
  for (const auto slots : {inputs, outputs}) {
    for (Slot* slot : slots) ports_.push_back(slot ? &slot->tensor : nullptr);
  }
}

Ports<Tensor> Plan::ports(const Action& action) const {
  Tensor* const* first = ports_.data() + action.first_port;
  return {{first, action.input_count}, {first + action.input_count, action.output_count}};
}

void Plan::adopt_step_memory() {
  for (Slot* slot : out_slots_) {
    Tensor& tensor = slot->tensor;
    slot->fact.shape.emplace(tensor.shape.begin(), tensor.shape.end());
    slot->buffer = static_cast<int>(buffers_.size());
    slot->offset = 0;
    buffers_.push_back({Buffer::kStep, 0, tensor.bytes(), next_step_, slot->last_use});
    step_memory_.push_back(std::move(tensor.owner));
  }
  awaits_shapes_ = false;
}

void Plan::place_buffers() {
  // An output that fills its buffer in row-major order is computed right where the caller gets it.
  new_outputs_.clear();
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const Slot& slot = slots_[program_.outputs[wanted_[i]]];
    if (!is_movable(slot.buffer) || slot.offset != 0 || slot.tensor.bytes() != buffers_[slot.buffer].bytes ||
        !slot.tensor.is_dense())
      continue;
    buffers_[slot.buffer].home = Buffer::kOutput;
    new_outputs_.emplace_back(slot.buffer, i);
  }
  const auto end_lives_before = [&](size_t step) {
    std::erase_if(live_buffers_, [&](int index) {
      const Buffer& buffer = buffers_[index];
      if (buffer.last_step < step) arena_.give_back(buffer.place);
      return buffer.last_step < step;
    });
  };
  for (int index = first_new_buffer_; index < std::ssize(buffers_); ++index) {
    Buffer& buffer = buffers_[index];
    if (buffer.home != Buffer::kArena) continue;
    end_lives_before(buffer.first_step);
    buffer.place = arena_.take(buffer.bytes);
    live_buffers_.push_back(index);
  }
  arena_.commit(allocator_);
  for (Slot* slot : new_slots_) {
    const Buffer& buffer = buffers_[slot->buffer];
    if (buffer.home == Buffer::kArena) slot->tensor.data = arena_.address(buffer.place) + slot->offset;
    if (buffer.home == Buffer::kInput || buffer.home == Buffer::kOutput) external_slots_.push_back(slot);
  }
}

void Plan::bind(std::span<const Tensor* const> inputs, OutputMemory output_memory) {
  for (const auto& [buffer, wanted] : new_outputs_) buffers_[buffer].address = output_memory(wanted, output(wanted));
  for (Slot* slot : external_slots_) {
    const Buffer& buffer = buffers_[slot->buffer];
    slot->tensor.data = (buffer.home == Buffer::kInput ? inputs[buffer.index]->data : buffer.address) + slot->offset;
  }
}

}  // namespace ortolan::engine
