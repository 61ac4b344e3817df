#pragma once

#include "base/team.h"

namespace ortolan::engine {

// Cuts `batches` matrix products of one shape into blocks for the cache and the team. No cut changes the order of a
// sum, so any number of threads gives the same bits.
class Blocking {
 public:
  struct Block {
    int64_t batch;
    Range rows;
    Range columns;  // starts on a panel
  };

  Blocking(int64_t batches, int64_t rows, int64_t columns, int64_t depth, const Team& team);

  int64_t most_rows() const;
  int64_t most_columns() const;
  double operations() const { return operations_; }

  // Denormals count as zero inside `work`: on many processors they would slow it a hundredfold.
  void run(Team& team, FunctionRef<void(const Block&, int member)> work) const;

 private:
  int64_t batches_;
  int64_t rows_;
  int64_t columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  int64_t panel_width_;
  int64_t block_cycles_;
  double operations_;
};

// The floats that `pack` writes for a matrix.
int64_t packed_floats(int64_t depth, int64_t columns);

// The time that the multiplications alone take, on a core with two vector units.
double multiply_cycles(double multiplications);

}  // namespace ortolan::engine
