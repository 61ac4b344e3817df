#pragma once

#include "graph/lowering.h"

// Float32 rows times weights that stay narrow in memory.
namespace ortolan::engine {

// The weights are a constant matrix of 16-bit floats.
Value* half_product(Builder& builder, Value* rows, Value* weights);

// Integer codes, column by column, with a scale and a zero point for each block of a column.
struct CodedColumns {
  int64_t bits;
  int64_t block;
  int64_t depth;
  int64_t columns;
  // Whether the rows may be rounded to 8 bits, in the same blocks.
  bool rounds_rows;

  bool operator==(const CodedColumns&) const = default;
  bool has_kernel() const { return (bits == 2 || bits == 4 || bits == 8) && (block == 16 || block % 32 == 0); }
};

// Of a node that one of these functions has made. Its inputs are the rows, and weights that lie strip after strip.
const CodedColumns* narrow_form(const Node& node);
OperatorPtr narrow_matmul(const CodedColumns& form);

// The zero points are packed like the codes. Null means the middle of the range.
Value* coded_product(Lowering& node, const CodedColumns& form, Value* rows, Value* codes, Value* scales,
                     Value* zero_points);

}  // namespace ortolan::engine
