#include "runtime/executor.h"

#include "base/cpu.h"
#include "runtime/plan.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

namespace ortolan::engine {

class Executor::Workspace {
 public:
  explicit Workspace(const Executor& executor)
      : executor_(executor), plan_(executor.program_, executor.allocator_.get()) {
    scratch_.allocator = executor.allocator_.get();
  }

  bool run(const RunRequest& request) try {
    if (!plan_.fits(request.inputs, request.wanted)) {
      if (!executor_.program_.accepts(request.inputs)) return false;
      if (const auto missing = plan_.start(request.inputs, request.wanted)) {
        fail(ErrorCode::Failed, "the input {} is missing", quote(executor_.names_.inputs[*missing]));
      }
    }
    bounds_ = Bounds::current();
    Bounds::poll(bounds_);
    results_.resize(request.wanted.size(), nullptr);
    const auto output_memory = [&](size_t wanted, const Tensor& like) {
      return make_result(request, wanted, like).data;
    };
    for (plan_.rewind(); !plan_.is_complete();) {
      for (const Plan::Action& action : plan_.next_part(request.inputs, output_memory)) perform(action, request);
    }
    deliver(request);
    return true;
  } catch (...) {
    // What it got before it failed may be just what the next run lacks.
    drop_memory();
    throw;
  }

  // Returns whether the janitor should look in.
  bool release() {
    const bool is_large = this->is_large();
    if (is_large && 4 * (plan_.arena().used() + scratch_.largest()) >= capacity()) needed_at_ = Profile::Clock::now();
    results_.clear();
    stand_ins_.clear();
    extents_.clear();
    plan_.release_step_memory();
    scratch_.end_run();
    return is_large && tidy();
  }

  // Lets go of much memory that no run has needed lately. Returns whether it still has much.
  bool tidy() {
    if (is_large() && Profile::Clock::now() - needed_at_ > kIdleTime) drop_memory();
    return is_large();
  }

 private:
  void drop_memory() {
    plan_.release_arena();
    scratch_ = {};
    scratch_.allocator = executor_.allocator_.get();
  }

  size_t capacity() const { return plan_.arena().capacity() + scratch_.capacity(); }
  bool is_large() const { return capacity() * executor_.workspaces_ > kIdleBytes; }

  // An output may share its memory with one input alone, which it then updates. That is how a cache stays in place.
  bool is_safe_to_write(const RunRequest& request, size_t wanted) {
    const auto extent_of = [](const Tensor* tensor) {
      const bool is_given = tensor && tensor->type != ElementType::Undefined;
      const auto start = is_given ? reinterpret_cast<int64_t>(tensor->data) : 0;
      return Range{start, start + (is_given ? tensor->bytes() : 0)};
    };
    if (extents_.empty()) {
      std::ranges::transform(request.inputs, std::back_inserter(extents_), extent_of);
      std::ranges::transform(request.outputs, std::back_inserter(extents_), extent_of);
    }
    const Range own = extents_[request.inputs.size() + wanted];
    const std::optional<size_t> input = plan_.replaceable_input(wanted);
    const bool replaces = input && extents_[*input].begin == own.begin && extents_[*input].end == own.end;
    return std::ranges::count_if(extents_, [own](Range other) {
             return other.begin < own.end && own.begin < other.end;
           }) <= (replaces ? 2 : 1);
  }

  // An output that the caller has given memory for keeps it, so its result gets another tensor.
  Tensor& claim_result(const RunRequest& request, size_t wanted) {
    Tensor* result = request.outputs[wanted];
    if (!request.is_nested && result->type != ElementType::Undefined) {
      stand_ins_.resize(results_.size());
      result = &stand_ins_[wanted];
    }
    return *(results_[wanted] = result);
  }

  // It lies in the caller's memory, unless writing there early could change an input or another output.
  Tensor& make_result(const RunRequest& request, size_t wanted, const Tensor& like) {
    const Tensor& given = *request.outputs[wanted];
    Tensor& result = claim_result(request, wanted);
    if (request.is_nested && given.owner.use_count() == 1 && given.shape == like.shape &&
        like.type != ElementType::String)
      return result;
    if (&result != &given && (given.type != like.type || given.shape != like.shape)) {
      fail(ErrorCode::InvalidArgument, "the output {} is {} {}, but the tensor given for it is {} {}",
           quote(executor_.names_.outputs[request.wanted[wanted]]), like.type, like.shape, given.type, given.shape);
    }
    if (&result != &given && is_safe_to_write(request, wanted)) {
      result.data = given.data;
    } else {
      result.owner = scratch_.allocator ? scratch_.allocator->allocate(like.bytes()) : allocate_recycled(like.bytes());
      result.data = result.owner.get();
    }
    result.type = like.type;
    result.shape = like.shape;
    result.strides = dense_strides(like.shape);
    return result;
  }

  // For an output that was not computed in place.
  void fetch_result(const RunRequest& request, size_t wanted) {
    Tensor& computed = plan_.output(wanted);
    const bool is_ours_to_give = plan_.is_allocated_by_its_step(wanted) && computed.owner.use_count() == 1 &&
                                 (request.is_nested || request.outputs[wanted]->type == ElementType::Undefined);
    if (computed.type == ElementType::Container) {
      claim_result(request, wanted) = dense_copy(computed, executor_.team_);
    } else if (is_ours_to_give && !Plan::is_worth_keeping(computed)) {
      claim_result(request, wanted) = computed;
    } else {
      copy(computed, make_result(request, wanted, computed), executor_.team_);
    }
  }

  // Text that a step wrote for just this result need not be copied.
  Tensor with_own_text(const Tensor& result) {
    const std::span<const String> elements = result.elements<String>();
    const auto is_gap = [](String a, String b) { return a.text == nullptr || b.text != a.text + 1; };
    if (!elements.empty() && std::ranges::adjacent_find(elements, is_gap) == elements.end()) {
      std::vector<std::string> texts = scratch_.give_up_texts(elements[0].text, elements.size());
      if (!texts.empty()) return string_tensor(result.shape, std::move(texts));
    }
    return dense_copy(result, executor_.team_);
  }

  void deliver(const RunRequest& request) {
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i] == nullptr) fetch_result(request, i);
    }
    // Only now, because one output may be a view of another.
    for (size_t i = 0; i < results_.size(); ++i) {
      Tensor& result = *results_[i];
      if (result.type == ElementType::String) result = with_own_text(result);
      if (result.type == ElementType::Container && result.data && !request.is_nested) result.as<Container>()->seal();
      if (result.data != request.outputs[i]->data) copy(result, *request.outputs[i], executor_.team_);
    }
  }

  void perform(const Plan::Action& action, const RunRequest& request) {
    Execution execution{plan_.ports(action), executor_.team_, scratch_, request.logger, action.memo};
    if (action.kind == Plan::Action::kStoreElements) return store_elements(*action.fact->elements, execution.out());
    Bounds::poll(bounds_);
    const auto start = request.profile ? Profile::Clock::now() : Profile::Clock::time_point();
    try {
      scratch_.next_step();
      action.kind == Plan::Action::kCopy ? copy(execution.in(0), execution.out(), execution.team)
                                         : action.op->run(execution);
    } catch (const Error& error) {
      throw error.within(describe(executor_.program_.steps[action.step].origins, *action.op));
    }
    if (request.profile) record(action, execution, start, *request.profile);
  }

  void record(const Plan::Action& action, const Execution& execution, Profile::Clock::time_point start,
              Profile& profile) const {
    const std::string_view method = action.kind == Plan::Action::kCopy ? "copy of an input" : execution.method;
    Profile::Event event = {&executor_.program_,   action.step,         method, start,
                            Profile::Clock::now(), execution.operations};
    event.output_shape = execution.out().shape;
    for (const Tensor* output : execution.outputs) event.output_bytes += output->bytes();
    event.activation_bytes = event.output_bytes;
    for (const Tensor* input : execution.inputs) {
      if (input == nullptr) continue;
      // A step that picks from a table reads no more than it writes.
      const int64_t bytes = input->distinct_count() * element_size(input->type);
      const bool picks = executor_.program_.steps[action.step].op->name().starts_with("Gather");
      (input->packed ? event.weight_bytes : event.activation_bytes) +=
          picks ? std::min(bytes, execution.out().bytes()) : bytes;
    }
    profile.add(std::move(event));
  }

  const Executor& executor_;
  Plan plan_;
  Scratch scratch_;
  const Bounds* bounds_ = nullptr;
  Profile::Clock::time_point needed_at_;
  std::vector<Tensor*> results_;  // null until there is memory for one
  std::vector<Tensor> stand_ins_;
  std::vector<Range> extents_;  // the addresses of the inputs, and then of the given outputs
};

Executor::Executor(const Graph& graph, Names names, Team& team, std::shared_ptr<Allocator> allocator)
    : program_(graph), names_(std::move(names)), team_(team), allocator_(std::move(allocator)), chore_([this] {
        return tidy();
      }) {}

Executor::~Executor() = default;

bool Executor::tidy() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(idle_, &Workspace::tidy) > 0 || idle_.size() < workspaces_;
}

bool Executor::run(const RunRequest& request) {
  const auto give_back = [this](Workspace* workspace) {
    if (workspace->release()) chore_.make_due();
    const std::scoped_lock lock(mutex_);
    idle_.emplace_back(workspace);
  };
  std::unique_ptr<Workspace, decltype(give_back)> workspace(nullptr, give_back);
  {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(workspaces_ + 1);  // giving one back must not fail
      idle_.push_back(std::make_unique<Workspace>(*this));
      ++workspaces_;
    }
    workspace.reset(idle_.back().release());
    idle_.pop_back();
  }
  if (request.is_nested) return workspace->run(request);
  const Team::Caller caller(team_);
  const FloatMode mode(team_.options().denormals);
  const auto start = request.profile ? Profile::Clock::now() : Profile::Clock::time_point();
  const bool has_run = workspace->run(request);
  if (has_run && request.profile) request.profile->add({nullptr, 0, {}, start, Profile::Clock::now()});
  return has_run;
}

}  // namespace ortolan::engine
