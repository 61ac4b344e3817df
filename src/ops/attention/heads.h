#pragma once

#include "graph/lowering.h"
#include "kernels/kernels.h"

// The pieces from which the attention operators are put together. Heads are [batch, heads, steps, size].
namespace ortolan::engine {

// From and to [batch, steps, heads * size].
Value* split_heads(Lowering& node, Value* x, int64_t heads);
Value* merge_heads(Lowering& node, Value* x);

// For inputs that may come in either form, whose rank need not be known at load. `heads` is needed only for rank 3.
// Without it, `table` may tell the size of a head: twice that of its last axis.
Value* as_heads(Lowering& node, Value* x, int64_t heads, Value* table = nullptr);
Value* in_form_of(Lowering& node, Value* heads, Value* original);

// Adds two biases, either of which may be null.
Value* add_biases(Lowering& node, Value* a, Value* b);
// Zero where `is_visible`, and `hidden` elsewhere.
Value* mask_as_bias(Lowering& node, Value* is_visible, ElementType type, double hidden = -kInfinity);

// Query i stands at the position offset + i, and sees the keys from `left` before to `right` after it.
struct KeyWindow {
  // Integers, one for all or one for each entry of the batch. Null means zero, and no limit.
  Value* offset = nullptr;
  Value* key_count = nullptr;
  // Negative means no bound.
  int64_t left = -1;
  int64_t right = -1;
};

// The bias that hides all other keys. Null if that is none.
Value* window_bias(Lowering& node, Value* q, Value* k, const KeyWindow& window, double hidden = -kInfinity);

struct Attending {
  enum Stage { kProducts, kCapped, kBiased, kWeights, kNoScores };

  Value* q;
  // With as many heads as q, or a divisor of that.
  Value* k;
  Value* v;
  Value* bias = nullptr;  // broadcasts to [batch, heads, queries, keys]
  float scale = 0;        // zero means 1 / sqrt(size)
  float softcap = 0;
  Value* sinks = nullptr;  // for each head, the score of a key without a value
  Stage wanted = kNoScores;
  // Changes the scores before the softmax, and the weights after it.
  std::function<Value*(Stage, Value*)> modify = {};
};

struct Attended {
  Value* heads;
  Value* scores;
};

// A query whose keys are all masked with -inf gives zeros.
Attended attend(Lowering& node, const Attending& job);

// The tables are [batch or 1, steps, pairs], and turn that many pairs at the start of each head.
Value* rotate(Lowering& node, Value* heads, Value* cos, Value* sin, bool is_interleaved);

// Gives a cache of at least `room` steps. For each entry of the batch, it holds `kept` steps of `past`, then `added`
// steps of `fresh`, and zeros after those. `past` may be null. If a caller gives one buffer for both, what lies beyond
// `room` stays as it is.
Value* append_to_cache(Lowering& node, Value* past, Value* fresh, Value* kept, Value* added, Value* room);

}  // namespace ortolan::engine
