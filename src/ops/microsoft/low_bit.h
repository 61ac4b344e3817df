#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// Integer codes of a few bits, column by column, with a scale and a zero point for each block of a column.
struct BlockCodes {
  Value* codes;  // with groups, [groups, columns, bytes]
  Value* scales;
  Value* zero_points;  // packed like the codes, or floats. Null means the middle of the range.
  int64_t bits;
  int64_t block_size;              // zero means one block for a whole column
  Value* block_indices = nullptr;  // for each row, the block whose scale it uses
  int64_t columns = 0;             // needed without groups
};

// See DecodingMatMul. `groups` may be null.
Value* block_product(Builder& builder, Value* rows, Value* groups, const BlockCodes& weights);

}  // namespace ortolan::engine
