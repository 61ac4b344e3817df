#include "runtime/executor.h"

#include "base/cpu.h"
#include "runtime/plan.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  return std::less<>()(a.data, b.data + b.bytes()) && std::less<>()(b.data, a.data + a.bytes());
}

}  // namespace

class Executor::Workspace {
 public:
  explicit Workspace(const Executor& executor)
      : executor_(executor), plan_(executor.program_, executor.allocator_.get()) {
    scratch_.allocator = executor.allocator_.get();
  }

  bool run(const RunRequest& request) {
    if (!plan_.fits(request.inputs, request.wanted)) {
      if (!executor_.program_.accepts(request.inputs)) return false;
      if (const auto missing = plan_.start(request.inputs, request.wanted)) {
        fail(ErrorCode::Failed, "the input {} is missing", quote(executor_.names_.inputs[*missing]));
      }
    }
    Execution{{}, executor_.team_, scratch_, request.stop}.check_not_stopped();
    results_.resize(request.wanted.size());
    const auto output_memory = [&](size_t wanted, const Tensor& like) {
      return make_result(request, wanted, like).data;
    };
    for (plan_.rewind(); !plan_.is_complete();) {
      for (const Plan::Action& action : plan_.next_part(request.inputs, output_memory)) perform(action, request);
    }
    deliver(request);
    return true;
  }

  void release() {
    results_.clear();
    plan_.release_step_memory();
    scratch_.end_run();
  }

 private:
  // The caller's tensor, unless writing there early could change an input or another output.
  Tensor& make_result(const RunRequest& request, size_t wanted, const Tensor& like) {
    Tensor& result = results_[wanted] = {like.type, like.shape, dense_strides(like.shape)};
    const Tensor& given = *request.outputs[wanted];
    if (request.is_nested) {
      if (given.owner.use_count() == 1 && given.shape == like.shape && like.type != ElementType::String)
        return result = given;
    } else if (given.type != ElementType::Undefined) {
      if (given.type != like.type || given.shape != like.shape) {
        fail(ErrorCode::InvalidArgument, "the output {} is {} {}, but the tensor given for it is {} {}",
             quote(executor_.names_.outputs[request.wanted[wanted]]), like.type, like.shape, given.type, given.shape);
      }
      const auto clashes = [&](const Tensor* other) {
        return other && other != &given && other->type != ElementType::Undefined && overlap(*other, given);
      };
      result.data = given.data;
      if (std::ranges::none_of(request.outputs, clashes) && std::ranges::none_of(request.inputs, clashes))
        return result;
    }
    result.owner =
        scratch_.allocator ? scratch_.allocator->allocate(result.bytes()) : allocate_recycled(result.bytes());
    result.data = result.owner.get();
    return result;
  }

  // For an output that was not computed in place.
  void fetch_result(const RunRequest& request, size_t wanted) {
    Tensor& computed = plan_.output(wanted);
    const bool is_ours_to_give = plan_.is_allocated_by_its_step(wanted) && computed.owner.use_count() == 1 &&
                                 (request.is_nested || request.outputs[wanted]->type == ElementType::Undefined);
    if (computed.type == ElementType::Container) {
      results_[wanted] = dense_copy(computed, executor_.team_);
    } else if (is_ours_to_give && !Plan::is_worth_keeping(computed)) {
      results_[wanted] = computed;
    } else {
      copy(computed, make_result(request, wanted, computed), executor_.team_);
    }
  }

  void deliver(const RunRequest& request) {
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i].type == ElementType::Undefined) fetch_result(request, i);
    }
    // Only now, because one output may be a view of another.
    for (Tensor& result : results_) {
      if (result.type == ElementType::String) result = dense_copy(result, executor_.team_);
      if (result.type == ElementType::Container && result.data && !request.is_nested) result.as<Container>()->seal();
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      Tensor& output = *request.outputs[i];
      if (output.type == ElementType::Undefined || request.is_nested) {
        output = std::move(results_[i]);
      } else if (output.data != results_[i].data) {
        copy(results_[i], output, executor_.team_);
      }
    }
  }

  void perform(const Plan::Action& action, const RunRequest& request) {
    Execution execution{plan_.ports(action), executor_.team_, scratch_, request.stop, request.logger};
    if (action.kind == Plan::Action::kStoreElements) return store_elements(*action.fact->elements, execution.out());
    execution.check_not_stopped();
    const Program::Step& step = executor_.program_.steps[action.step];
    const auto start = request.profile ? Profile::Clock::now() : Profile::Clock::time_point();
    try {
      scratch_.next_step();
      action.kind == Plan::Action::kCopy ? copy(execution.in(0), execution.out(), execution.team)
                                         : step.op->run(execution);
    } catch (const Error& error) {
      throw error.within(describe(step.origins, *step.op));
    }
    if (request.profile) record(action, execution, start, *request.profile);
  }

  void record(const Plan::Action& action, const Execution& execution, Profile::Clock::time_point start,
              Profile& profile) const {
    const std::string_view method = action.kind == Plan::Action::kCopy ? "copy of an input" : execution.method;
    Profile::Event event = {&executor_.program_.steps[action.step],
                            action.step,
                            method,
                            start,
                            Profile::Clock::now(),
                            execution.operations};
    event.output_shape = execution.out().shape;
    for (const Tensor* output : execution.outputs) event.activation_bytes += output->bytes();
    for (const Tensor* input : execution.inputs) {
      if (input == nullptr) continue;
      // A step that picks from a table reads no more than it writes.
      const int64_t bytes = input->distinct_count() * element_size(input->type);
      const bool picks = event.step->op->name().starts_with("Gather");
      (input->packed ? event.weight_bytes : event.activation_bytes) +=
          picks ? std::min(bytes, execution.out().bytes()) : bytes;
    }
    profile.add(std::move(event));
  }

  const Executor& executor_;
  Plan plan_;
  Scratch scratch_;
  std::vector<Tensor> results_;
};

Executor::Executor(const Graph& graph, Names names, Team& team, std::shared_ptr<Allocator> allocator)
    : program_(graph), names_(std::move(names)), team_(team), allocator_(std::move(allocator)) {}

Executor::~Executor() = default;

bool Executor::run(const RunRequest& request) {
  const auto give_back = [this](Workspace* workspace) {
    workspace->release();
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
