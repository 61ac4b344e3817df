#include <map>

#include "base/file.h"
#include "passes/passes.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

// One constant on its way into the block that holds all weights.
struct Move {
  Tensor source;
  Tensor result;
  int64_t bytes;
  std::function<void(const Tensor&, std::byte*)> pack;  // empty for a plain copy
  std::vector<std::pair<Node*, size_t>> uses = {};
  Value* whole_value = nullptr;
  std::string form = {};

  // Empty unless the source lies in the model's bytes, whose addresses stay unique for the whole load.
  std::string identity() const {
    if (source.owner && !is_mapped_file(source.owner)) return {};
    return format("{}{}{}{}{}", reinterpret_cast<uintptr_t>(source.data), source.type, source.shape, source.strides,
                  form);
  }
};

// A copy keeps repetitions as strides of zero.
Tensor distinct_part(Tensor tensor) {
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.strides[axis] == 0) tensor.shape[axis] = std::min<int64_t>(tensor.shape[axis], 1);
  }
  return tensor;
}

std::vector<Move> plan_moves(Graph& graph) {
  std::vector<Move> moves;
  std::map<std::pair<const Value*, std::string>, size_t> planned;
  const auto plan_copy = [&](Value* value) {
    if (value == nullptr || !value->constant || value->constant->packed) return;
    const Tensor& tensor = *value->constant;
    const Tensor part = distinct_part(tensor);
    const bool is_settled =
        tensor.type == ElementType::String || (tensor.owner && !is_mapped_file(tensor.owner) && part.is_dense());
    if (is_settled || !planned.try_emplace({value, ""}, moves.size()).second) return;
    moves.push_back({part, Tensor::borrow(part.type, part.shape, nullptr), part.bytes(), {}, {}, value});
  };
  for (Node* node : graph.nodes()) {
    std::optional<Packing> packing = graph.packing_of(*node);
    // Packing a constant that is mostly repetitions would spell them all out at load.
    const Tensor* source = packing ? &*node->inputs[packing->input]->constant : nullptr;
    if (source && (source->packed || source->count() == 0 || source->distinct_count() < source->count()))
      packing.reset();
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      if (!packing || packing->input != input) plan_copy(node->inputs[input]);
    }
    if (!packing) continue;
    const auto [entry, is_new] = planned.try_emplace({node->inputs[packing->input], packing->form}, moves.size());
    if (is_new) {
      moves.push_back(
          {*source, Tensor::borrow(source->type, source->shape, nullptr), packing->bytes, std::move(packing->write)});
      moves.back().result.packed = std::move(packing->state);
      moves.back().form = packing->form;
    }
    moves[entry->second].uses.emplace_back(node, packing->input);
  }
  std::ranges::for_each(graph.outputs(), plan_copy);
  return moves;
}

void release_source(const Tensor& part, const Memory& owner) {
  const Range extent = part.extent();
  release_file_pages(owner, part.data + extent.begin * element_size(part.type),
                     extent.size() * element_size(part.type));
}

// Source pages go as soon as they are read, so that loading needs little more memory than one copy of the weights.
void carry_out(const Move& move) {
  if (move.pack) {
    move.pack(move.source, move.result.data);
    return release_source(move.source, move.source.owner);
  }
  constexpr int64_t kPieceBytes = 4 << 20;
  Team alone(1);
  if (move.source.rank() == 0) return copy(move.source, move.result, alone);
  const int64_t pieces = std::min(move.bytes / kPieceBytes + 1, move.source.shape[0]);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const Range rows = part_of(move.source.shape[0], pieces, piece);
    const Tensor part = move.source.slice(0, rows.begin, rows.size());
    copy(part, move.result.slice(0, rows.begin, rows.size()), alone);
    release_source(part, move.source.owner);
  }
}

void adopt(Graph& graph, const Move& move, const Tensor& result) {
  if (move.whole_value) {
    Tensor& constant = *move.whole_value->constant;
    constant = result.broadcast_to(constant.shape);
    constant.owner = result.owner;
  } else {
    Value* packed = graph.constant(result);
    for (const auto& [node, input] : move.uses) graph.set_input(*node, input, packed);
  }
}

// Gives the move the weight of another session, if that has the same bytes.
void take_shared(Move& move, const SharedWeights& shared) {
  if (!shared.has_any_like(move.result, move.form)) return;
  Move trial = move;
  const Tensor memory = Tensor::zeros(ElementType::Uint8, {move.bytes});
  trial.result.data = memory.data;
  carry_out(trial);
  move.result = shared.find(trial.result, move.form, move.bytes).value_or(move.result);
}

}  // namespace

void settle_constants(Graph& graph, Team& team, SettledWeights& settled, SharedWeights* shared,
                      FunctionRef<void()> poll) {
  std::vector<Move> moves = plan_moves(graph);
  std::erase_if(moves, [&](const Move& move) {
    const auto done = settled.find(move.identity());
    if (done != settled.end()) adopt(graph, move, done->second);
    return done != settled.end();
  });
  // One block, on huge pages. Packed weights follow each other in order of use, so prefetching runs on from one into
  // the next. The others lie by type and rank, so that the scales of neighbouring products touch, and their zero points
  // too.
  std::ranges::stable_sort(moves, {}, [](const Move& move) {
    return move.pack ? std::pair(ElementType::Undefined, size_t{0}) : std::pair(move.source.type, move.source.rank());
  });
  std::vector<Move*> own;
  if (shared) {
    team.for_each(std::ssize(moves), [&](int64_t i, int) {
      poll();
      take_shared(moves[i], *shared);
    });
  }
  int64_t total = 0;
  for (Move& move : moves) {
    if (move.result.owner) continue;
    own.push_back(&move);
    total = checked_add(total, round_up(move.bytes, kAlignment));
  }
  const Memory block = allocate(total);
  std::byte* next = block.get();
  for (Move* move : own) {
    move->result.owner = block;
    move->result.data = std::exchange(next, next + round_up(move->bytes, kAlignment));
  }
  team.for_ranges(std::ssize(own), total / std::max<int64_t>(std::ssize(own), 1) / 8, [&](Range range, int) {
    for (const Move* move : std::span(own).subspan(range.begin, range.size())) {
      poll();
      if (shared) std::fill_n(move->result.data, move->bytes, std::byte{0});  // gaps are compared too
      carry_out(*move);
      if (shared) shared->add(move->result, move->form, move->bytes);
    }
  });
  for (const Move& move : moves) {
    if (std::string identity = move.identity(); !identity.empty()) settled[std::move(identity)] = move.result;
    adopt(graph, move, move.result);
  }
}

}  // namespace ortolan::engine
