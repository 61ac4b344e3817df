#include "ops/linear/blocking.h"

#include <algorithm>

#include "base/cpu.h"
#include "kernels/dispatch.h"

namespace ortolan::engine {
namespace {

// With this many rows per pass, even weights that come from memory arrive in time.
constexpr int64_t kFewestRows = 132;
constexpr int64_t kMostRows = 264;

}  // namespace

int64_t packed_floats(int64_t depth, int64_t columns) { return checked_mul(depth, round_up(columns, kernels().lanes)); }

double multiply_cycles(double multiplications) { return multiplications / (2 * kernels().lanes); }

Blocking::Blocking(int64_t batches, int64_t rows, int64_t columns, int64_t depth, const Team& team)
    : batches_(batches),
      rows_(rows),
      columns_(columns),
      panel_width_(kernels().panel_width),
      operations_(2.0 * static_cast<double>(batches * rows * columns) * static_cast<double>(depth)) {
  const int64_t cache_floats = core_cache_bytes() / 4;
  const int64_t tiles = ceil_div(rows, kTileRows);
  const int64_t panels = ceil_div(columns, panel_width_);
  // A block's rows are read once per panel, so they take a quarter of the cache if they can. Its results wait there for
  // the epilogue.
  const int64_t height = std::clamp(cache_floats / 4 / std::max<int64_t>(depth, 1), kFewestRows, kMostRows);
  row_blocks_ = std::max<int64_t>((rows + height / 3) / height, 1);
  column_blocks_ = std::min(ceil_div(ceil_div(rows, row_blocks_) * columns, cache_floats / 4), panels);

  // A few rows cost as much as a whole tile, because the weights must still be read.
  const double cycles = multiply_cycles(static_cast<double>(batches * std::max<int64_t>(rows, kTileRows) * columns) *
                                        static_cast<double>(depth + 8));
  const int64_t wanted = ceil_div(team.chunks_for(batches * tiles * panels, cycles), batches);
  if (depth * columns <= cache_floats / 4) {
    // Weights that stay in every core's cache: cut the rows, and each core keeps its own from layer to layer.
    row_blocks_ = std::min(std::max(row_blocks_, ceil_div(wanted, column_blocks_)), std::max<int64_t>(tiles / 3, 1));
  }
  // Even with larger weights, reading them once more costs less than fetching rows from another core's cache.
  if (wanted > 1 && rows >= 8 * kTileRows * team.size() && depth * columns <= 2 * cache_floats)
    row_blocks_ = round_up(row_blocks_, team.size());
  column_blocks_ = std::min(std::max(column_blocks_, ceil_div(wanted, row_blocks_)), panels);
  block_cycles_ = static_cast<int64_t>(cycles) / (batches * row_blocks_ * column_blocks_);
}

int64_t Blocking::most_rows() const { return ceil_div(ceil_div(rows_, kTileRows), row_blocks_) * kTileRows; }
int64_t Blocking::most_columns() const {
  return ceil_div(ceil_div(columns_, panel_width_), column_blocks_) * panel_width_;
}

void Blocking::run(Team& team, FunctionRef<void(const Block&, int member)> work) const {
  const auto part = [](int64_t total, int64_t unit, int64_t parts, int64_t index) {
    const Range units = part_of(ceil_div(total, unit), parts, index);
    return Range{units.begin * unit, std::min(units.end * unit, total)};
  };
  const auto run_blocks = [&](Range blocks, int member) {
    const FloatMode mode(FloatMode::kFlush);
    for (int64_t index = blocks.begin; index < blocks.end; ++index) {
      const int64_t band = index / column_blocks_;
      work({band / row_blocks_, part(rows_, kTileRows, row_blocks_, band % row_blocks_),
            part(columns_, panel_width_, column_blocks_, index % column_blocks_)},
           member);
    }
  };
  team.for_ranges(batches_ * row_blocks_ * column_blocks_, block_cycles_ + block_cycles_ / 8 + 1, run_blocks);
}

}  // namespace ortolan::engine
