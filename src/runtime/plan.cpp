#include "runtime/plan.h"

#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

constexpr auto kIsAsked = [](const auto* slot) { return slot && slot->fact.was_asked && !slot->fact.data; };

bool has_bytes(const Tensor& tensor, std::span<const std::byte> bytes) {
  const int64_t size = element_size(tensor.type);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const std::byte* element = tensor.data + offset_of(i, tensor.shape, tensor.strides, tensor.rank()) * size;
    if (!std::equal(element, element + size, &bytes[i * size])) return false;
  }
  return true;
}

}  // namespace

Plan::Plan(const Program& program, Allocator* allocator)
    : program_(program), allocator_(allocator), slots_(program.slot_types.size()), decisions_(program.steps.size()) {
  for (size_t i = 0; i < slots_.size(); ++i) slots_[i].fact.type = program.slot_types[i];
  for (const Program::Constant& constant : program.constants) {
    Slot& slot = slots_[constant.slot];
    slot.tensor = constant.tensor;
    slot.fact = Fact::of(constant.tensor);
  }
  for (const Program::Step& step : program.steps) {
    if (step.op->allocates_outputs())
      allocated_slots_.insert(allocated_slots_.end(), step.outputs.begin(), step.outputs.end());
  }
  choose_steps({});
}

bool Plan::fits(std::span<const Tensor* const> inputs, std::span<const size_t> wanted) const {
  if (!is_started_ || !std::ranges::equal(wanted, wanted_)) return false;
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
  is_started_ = false;
  if (!std::ranges::equal(wanted, wanted_)) choose_steps(wanted);
  if (marks_.empty()) marks_.emplace_back();
  marks_[0].buffers = marks_[0].external_slots = 0;
  return_to_mark(0);
  planned_parts_ = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Slot& slot = slots_[i];
    if (inputs[i] == nullptr) slot.fact.shape.reset();
    if (inputs[i] == nullptr && is_slot_needed_[i]) return i;
    if (inputs[i] == nullptr) continue;
    if (!slot.fact.shape || slot.tensor.shape != inputs[i]->shape || slot.tensor.strides != inputs[i]->strides) {
      slot.changed_at = ++clock_;
      slot.fact.shape.emplace(inputs[i]->shape.begin(), inputs[i]->shape.end());
      slot.tensor = inputs[i]->view(inputs[i]->shape, inputs[i]->strides);
    }
    slot.buffer = static_cast<int>(buffers_.size());
    slot.copy = nullptr;
    buffers_.push_back({Buffer::kInput, i, 0, 0, slot.last_use});
    external_slots_.push_back(&slot);
  }
  set_mark(0, false);
  is_started_ = true;
  return std::nullopt;
}

void Plan::set_mark(size_t part, bool follows_allocation) {
  if (part == marks_.size()) marks_.emplace_back();
  Mark& mark = marks_[part];
  mark.step = next_step_;
  mark.actions = actions_.size();
  mark.ports = ports_.size();
  mark.buffers = buffers_.size();
  mark.copies = copies_used_;
  mark.external_slots = external_slots_.size();
  mark.outputs = new_outputs_.size();
  mark.readings = readings_.size();
  mark.follows_allocation = follows_allocation;
  mark.live_buffers = live_buffers_;
  arena_.save(mark.arena);
}

// Lifetimes that the forgotten parts have lengthened stay so, which is harmless.
void Plan::return_to_mark(size_t part) {
  const Mark& mark = marks_[part];
  next_step_ = mark.step;
  actions_.resize(mark.actions);
  ports_.resize(mark.ports);
  buffers_.resize(mark.buffers);
  for (; copies_used_ > mark.copies; --copies_used_) copies_[copies_used_ - 1].original->copy = nullptr;
  external_slots_.resize(mark.external_slots);
  new_outputs_.resize(mark.outputs);
  readings_.resize(mark.readings);
  live_buffers_ = mark.live_buffers;
  arena_.restore(mark.arena);
  first_new_buffer_ = static_cast<int>(mark.buffers);
  for (const size_t output : wanted_) {
    int& buffer = slots_[program_.outputs[output]].buffer;
    if (buffer >= first_new_buffer_) buffer = kNone;
  }
}

std::span<const Plan::Action> Plan::next_part(std::span<const Tensor* const> inputs, OutputMemory output_memory) {
  const size_t part = next_part_++;
  if (marks_[part].follows_allocation && !adopt_allocated_shapes(program_.steps[marks_[part].step - 1]))
    planned_parts_ = part;
  if (part < planned_parts_ && marks_[part + 1].readings > marks_[part].readings) {
    bind_external_slots(part, inputs);
    if (!do_readings_hold(part)) planned_parts_ = part;
  }
  if (part == planned_parts_) {
    for (size_t i = 0; part == 0 && i < inputs.size(); ++i)
      slots_[i].tensor.data = inputs[i] ? inputs[i]->data : nullptr;
    return_to_mark(part);
    plan_part();
    ++planned_parts_;
  }
  const Mark& begin = marks_[part];
  const Mark& end = marks_[part + 1];
  for (size_t i = begin.outputs; i < end.outputs; ++i) {
    const auto [buffer, wanted] = new_outputs_[i];
    buffers_[buffer].address = output_memory(wanted, output(wanted));
  }
  bind_external_slots(part, inputs);
  return std::span(actions_).subspan(begin.actions, end.actions - begin.actions);
}

// Returns whether the shapes are those of the run before.
bool Plan::adopt_allocated_shapes(const Program::Step& step) {
  bool is_same = true;
  for (const int index : step.outputs) {
    Slot& slot = slots_[index];
    const Shape& shape = slot.tensor.shape;
    buffers_[slot.buffer].address = slot.tensor.data;
    if (slot.fact.shape && std::ranges::equal(*slot.fact.shape, shape, [](const Dim& a, int64_t b) { return a == b; }))
      continue;
    slot.changed_at = ++clock_;
    slot.fact.shape.emplace(shape.begin(), shape.end());
    is_same = false;
  }
  return is_same;
}

bool Plan::do_readings_hold(size_t part) const {
  return std::all_of(readings_.begin() + marks_[part].readings, readings_.begin() + marks_[part + 1].readings,
                     [](const Reading& reading) { return has_bytes(reading.slot->tensor, reading.bytes); });
}

void Plan::bind_external_slots(size_t part, std::span<const Tensor* const> inputs) {
  for (size_t i = part == 0 ? 0 : marks_[part].external_slots; i < marks_[part + 1].external_slots; ++i) {
    Slot& slot = *external_slots_[i];
    const Buffer& buffer = buffers_[slot.buffer];
    slot.tensor.data = (buffer.home == Buffer::kInput ? inputs[buffer.index]->data : buffer.address) + slot.offset;
  }
}

void Plan::plan_part() {
  new_slots_.clear();
  bool has_allocation = false;
  for (; next_step_ < program_.steps.size() && !has_allocation; ++next_step_) {
    if (!is_step_needed_[next_step_]) continue;
    const Program::Step& step = program_.steps[next_step_];
    Decision& decision = decisions_[next_step_];
    gather_slots(step);
    const auto is_newer = [&](const Slot* slot) { return slot && slot->changed_at >= decision.made_at; };
    try {
      if (decision.made_at == 0 || std::ranges::any_of(in_slots_, is_newer)) {
        if (!decide(step, decision)) break;
        has_allocation = step.op->allocates_outputs();
      }
      add_step(step, decision);
    } catch (...) {
      rethrow_within(describe(step.origins, *step.op));
    }
  }
  place_buffers();
  set_mark(planned_parts_ + 1, has_allocation);
}

void Plan::gather_slots(const Program::Step& step) {
  in_slots_.clear();
  out_slots_.clear();
  for (const int index : step.inputs) in_slots_.push_back(index == Program::kOmitted ? nullptr : &slots_[index]);
  for (const int index : step.outputs) out_slots_.emplace_back(&slots_[index])->copy = nullptr;
}

// Returns false if this part must first run, to compute a value that the shape rule asks for.
bool Plan::decide(const Program::Step& step, Decision& decision) {
  // The first output is the one whose constancy is worth noticing.
  Slot& first = *out_slots_[0];
  const Shape old_shape = first.tensor.shape;
  const Strides old_strides = first.tensor.strides;
  const std::optional<Dims> old_elements = std::move(first.fact.elements);
  const uint64_t old_time = std::exchange(decision.is_whole, false) ? first.changed_at : 0;
  decision.made_at = 0;
  if (decision.memo) decision.memo->is_filled = false;
  for (Slot* slot : out_slots_) slot->changed_at = ++clock_;

  const size_t earlier_readings = readings_.size();
  {
    // Other steps must ask for themselves, or their part would not know what it rests on.
    const auto hide_values = [&](std::vector<Reading>* readings) {
      for (const Reading& reading : std::span(*readings).subspan(earlier_readings)) reading.slot->fact.data = nullptr;
    };
    const std::unique_ptr<std::vector<Reading>, decltype(hide_values)> shown(&readings_, hide_values);
    const bool can_go_on = infer(step) || step.op->allocates_outputs() || read_asked_values(step);
    if (can_go_on && !gives_only_known_elements()) decision.layout = arrange(step);
    decision.is_whole = can_go_on;
  }
  if (!decision.is_whole) readings_.resize(earlier_readings);
  if (!decision.is_whole || step.op->allocates_outputs()) return decision.is_whole;
  if (readings_.size() == earlier_readings) decision.made_at = ++clock_;
  if (old_time > 0 && first.tensor.shape == old_shape && first.tensor.strides == old_strides &&
      first.fact.elements == old_elements)
    first.changed_at = old_time;
  return true;
}

// Shows the shape rule the values that it asks for. Returns false if this part must first run to compute one.
bool Plan::read_asked_values(const Program::Step& step) {
  do {
    const auto asked = std::ranges::find_if(in_slots_, kIsAsked);
    check(asked != in_slots_.end(), ErrorCode::Failed, "its output shape cannot be determined");
    Slot& slot = **asked;
    if (slot.buffer >= first_new_buffer_) return false;
    const Tensor value = slot.tensor.is_dense() ? slot.tensor : dense_copy(slot.tensor);
    readings_.push_back({&slot, {value.data, value.data + value.bytes()}});
    slot.fact.data = &slot.tensor;
  } while (!infer(step));
  return true;
}

bool Plan::infer(const Program::Step& step) {
  in_facts_.clear();
  out_facts_.clear();
  for (const Slot* slot : in_slots_) {
    in_facts_.push_back(slot ? &slot->fact : nullptr);
    if (slot) slot->fact.was_asked = false;
  }
  for (Slot* slot : out_slots_) out_facts_.push_back(&slot->fact);
  Inference inference{{in_facts_, out_facts_}, no_assumptions_};
  apply_shape_rule(*step.op, inference);
  // A rule that asked in vain may give shapes all the same, but has not checked what `run` will read.
  bool knows_shapes = std::ranges::none_of(in_slots_, kIsAsked);
  for (Slot* slot : out_slots_) {
    slot->tensor.type = slot->fact.type;
    knows_shapes = knows_shapes && !step.op->allocates_outputs() && adopt_shape(slot->fact, slot->tensor);
    if (slot->fact.elements && !std::ranges::all_of(*slot->fact.elements, &Dim::is_constant))
      slot->fact.elements.reset();
  }
  return knows_shapes;
}

bool Plan::gives_only_known_elements() const {
  return std::ranges::all_of(out_slots_, [](const Slot* slot) { return slot->fact.elements.has_value(); });
}

Plan::Layout Plan::arrange(const Program::Step& step) {
  SmallVector<const Tensor*, 8> inputs;
  SmallVector<Tensor*, 4> outputs;
  for (const Slot* slot : in_slots_) inputs.push_back(slot ? &slot->tensor : nullptr);
  for (Slot* slot : out_slots_) outputs.push_back(&slot->tensor);
  const Inference facts{{in_facts_, out_facts_}, no_assumptions_};
  Arrangement arrangement{{inputs, outputs}, facts};
  step.op->arrange(arrangement);
  return {std::move(arrangement.view_offsets), std::move(arrangement.copies), std::move(arrangement.overwritable)};
}

void Plan::add_step(const Program::Step& step, Decision& decision) {
  if (gives_only_known_elements()) {
    for (Slot* slot : out_slots_) {
      give_buffer(*slot);
      add_action(Action::kStoreElements, {}, {&slot, 1});
    }
    return;
  }
  const Layout& layout = decision.layout;
  for (const Arrangement::Copy& copy : layout.copies) in_slots_[copy.input] = &copy_of(*in_slots_[copy.input], copy);

  if (step.op->allocates_outputs()) {
    for (Slot* slot : out_slots_) {
      slot->buffer = static_cast<int>(buffers_.size());
      slot->offset = 0;
      buffers_.push_back({Buffer::kStep, static_cast<size_t>(slot - slots_.data()), 0, next_step_, slot->last_use});
    }
    return add_action(Action::kRun, in_slots_, out_slots_);
  }
  for (size_t i = 0; i < out_slots_.size(); ++i) {
    Slot& output = *out_slots_[i];
    if (!layout.view_offsets.empty()) {
      share_buffer(output, *in_slots_[0], layout.view_offsets[i] * element_size(output.tensor.type));
    } else {
      i == 0 ? place_first_output(layout, output) : give_buffer(output);
    }
  }
  if (!layout.view_offsets.empty() ||
      std::ranges::all_of(out_slots_, [](const Slot* slot) { return slot->tensor.count() == 0; }))
    return;
  if (decision.memo == nullptr) decision.memo = std::make_unique<Memo>();
  add_action(Action::kRun, in_slots_, out_slots_);
  actions_.back().memo = decision.memo.get();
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
  copy->original = &source;
  give_buffer(*copy);
  if (copy->tensor.count() > 0) add_action(Action::kCopy, std::array{&source}, {&copy, 1});
  return *copy;
}

bool Plan::may_overwrite(const Layout& layout, size_t input, const Tensor& result) const {
  const int buffer = in_slots_[input] ? in_slots_[input]->buffer : kNone;
  if (buffer == kNone || buffers_[buffer].last_step != next_step_) return false;
  // Any other input in that buffer must be read in just the same way.
  for (size_t other = 0; other < in_slots_.size(); ++other) {
    const Slot* slot = in_slots_[other];
    if (slot == nullptr || slot->buffer != buffer) continue;
    if (slot->offset != 0 || slot->tensor.type != result.type || slot->tensor.shape != result.shape ||
        !same_layout(result.shape, slot->tensor.strides, result.strides) ||
        !std::ranges::contains(layout.overwritable, other))
      return false;
  }
  return true;
}

void Plan::place_first_output(const Layout& layout, Slot& output) {
  std::optional<size_t> replaceable;
  for (const size_t input : layout.overwritable) {
    if (!may_overwrite(layout, input, output.tensor)) continue;
    Buffer& buffer = buffers_[in_slots_[input]->buffer];
    if (buffer.home == Buffer::kInput) replaceable = buffer.index;
    if (!is_movable(in_slots_[input]->buffer)) continue;
    buffer.is_overwritten = true;
    return share_buffer(output, *in_slots_[input], 0);
  }
  give_buffer(output);
  buffers_.back().replaceable_input = replaceable;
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
  actions_.push_back({kind, next_step_, program_.steps[next_step_].op.get(), ports_.size(), inputs.size(),
                      outputs.size(), &outputs[0]->fact});
  for (const auto slots : {inputs, outputs}) {
    for (Slot* slot : slots) ports_.push_back(slot ? &slot->tensor : nullptr);
  }
}

bool Plan::is_allocated_by_its_step(size_t wanted) const {
  const int slot = program_.outputs[wanted_[wanted]];
  const int buffer = slots_[slot].buffer;
  return buffer != kNone && buffers_[buffer].home == Buffer::kStep && std::cmp_equal(buffers_[buffer].index, slot);
}

std::optional<size_t> Plan::replaceable_input(size_t wanted) const {
  const int buffer = slots_[program_.outputs[wanted_[wanted]]].buffer;
  return buffer != kNone && buffers_[buffer].home == Buffer::kOutput ? buffers_[buffer].replaceable_input
                                                                     : std::nullopt;
}

bool Plan::is_worth_keeping(const Tensor& tensor) {
  return tensor.type != ElementType::Container && tensor.bytes() <= 64 << 10;
}

void Plan::release_step_memory() {
  for (const int index : allocated_slots_) {
    Tensor& tensor = slots_[index].tensor;
    if (!is_worth_keeping(tensor) || tensor.owner.use_count() > 1) tensor.owner.reset();
  }
}

void Plan::place_buffers() {
  // An output that fills its buffer in row-major order is computed right where the caller gets it.
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const Slot& slot = slots_[program_.outputs[wanted_[i]]];
    if (!is_movable(slot.buffer) || slot.offset != 0 || slot.tensor.bytes() != buffers_[slot.buffer].bytes ||
        !slot.tensor.is_dense())
      continue;
    buffers_[slot.buffer].home = Buffer::kOutput;
    new_outputs_.emplace_back(slot.buffer, i);
  }
  const auto last_step = [&](int index) { return buffers_[index].last_step; };
  std::ranges::make_heap(live_buffers_, std::greater(), last_step);
  const auto end_lives_before = [&](size_t step) {
    for (; !live_buffers_.empty() && last_step(live_buffers_[0]) < step; live_buffers_.pop_back()) {
      std::ranges::pop_heap(live_buffers_, std::greater(), last_step);
      arena_.give_back(buffers_[live_buffers_.back()].place);
    }
  };
  for (int index = first_new_buffer_; index < std::ssize(buffers_); ++index) {
    Buffer& buffer = buffers_[index];
    if (buffer.home != Buffer::kArena) continue;
    end_lives_before(buffer.first_step);
    buffer.place = arena_.take(buffer.bytes);
    live_buffers_.push_back(index);
    std::ranges::push_heap(live_buffers_, std::greater(), last_step);
  }
  arena_.commit(allocator_);
  for (Slot* slot : new_slots_) {
    const Buffer& buffer = buffers_[slot->buffer];
    if (buffer.home == Buffer::kArena) slot->tensor.data = arena_.address(buffer.place) + slot->offset;
    if (buffer.home != Buffer::kArena) external_slots_.push_back(slot);
  }
}

}  // namespace ortolan::engine
