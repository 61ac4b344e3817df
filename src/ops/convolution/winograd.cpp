#include "ops/convolution/winograd.h"

#include <atomic>
#include <cmath>
#include <numeric>

#include "base/cpu.h"
#include "kernels/dispatch.h"
#include "ops/convolution/direct.h"
#include "ops/linear/blocking.h"

namespace ortolan::engine {
namespace {

constexpr int kMostPoints = 36;

// One axis cut into tiles. Under dilation, a tile takes every d-th pixel, and d tiles interleave.
struct TiledAxis {
  WindowAxis axis;
  int64_t outputs;

  int64_t tiles() const {
    const int64_t span = outputs * axis.dilation;
    return axis.out / span * axis.dilation + std::min(axis.out % span, axis.dilation);
  }
  int size(int64_t origin) const {
    const bool is_whole = origin + (outputs - 1) * axis.dilation < axis.out;
    return static_cast<int>(is_whole ? outputs : ceil_div(axis.out - origin, axis.dilation));
  }

  // Steps from tile to tile without dividing, which would cost as much as transforming a tile of few channels.
  struct Cursor {
    Cursor(const TiledAxis& of, int64_t tile)
        : tiled(&of), tile(tile), phase(tile % of.axis.dilation), origin((tile - phase) * of.outputs + phase) {}

    int64_t advance() {
      ++origin;
      if (++phase == tiled->axis.dilation) origin += (tiled->outputs - 1) * std::exchange(phase, 0);
      return ++tile;
    }

    const TiledAxis* tiled;
    int64_t tile;
    int64_t phase;
    int64_t origin;  // the tile's first output
  };
};

// How a form covers a convolution. A filter longer than the scheme's is cut into pieces of one tile's length, so that
// each piece meets the transformed input of the next tile along, and the sum over pieces happens before the output
// transform.
struct Tiling {
  Tiling(WinogradForm form, const Window& window)
      : scheme(scheme_of(form)),
        x{window.last(), scheme.outputs},
        y{is_square(form) ? window.axes[0] : WindowAxis{1, 1, 1, 1, 1, 0}, is_square(form) ? scheme.outputs : 1},
        height(is_square(form) ? scheme.points() : 1),
        points(height * scheme.points()),
        pieces(ceil_div(x.axis.kernel, scheme.taps)),
        halo((pieces - 1) * x.axis.dilation),
        across(x.tiles()),
        down(y.tiles()),
        // With a halo, a block of tiles must stay within one image.
        sequences(halo > 0 ? window.images : 1),
        tiles(window.images / sequences * down * across) {}

  WinogradScheme scheme;
  TiledAxis x;
  TiledAxis y;
  int64_t height;
  int64_t points;
  int64_t pieces;
  int64_t halo;
  int64_t across;
  int64_t down;
  int64_t sequences;
  int64_t tiles;  // in each sequence
};

bool applies(WinogradForm form, const Window& window) {
  const WinogradScheme& scheme = scheme_of(form);
  const auto fits = [&](const WindowAxis& axis) {
    const bool is_cut = !is_square(form) && scheme.taps == scheme.outputs && axis.kernel > scheme.taps;
    return axis.stride == 1 && (axis.kernel == scheme.taps || is_cut);
  };
  return window.axes.size() == (is_square(form) ? 2U : 1U) && std::ranges::all_of(window.axes, fits);
}

// The weight of each tap in the filter's value at one point.
std::vector<double> point_factors(const WinogradScheme& scheme, int64_t point) {
  std::vector<double> finite(scheme.first_pair(), 0.0);
  for (int pair = 0; pair < scheme.pairs(); ++pair)
    finite.insert(finite.end(), {scheme.pair[pair], -scheme.pair[pair]});
  std::vector<double> factors(scheme.taps, 0.0);
  if (point == std::ssize(finite)) {
    factors.back() = 1;
    return factors;
  }
  double divisor = 1;
  for (const double other : finite) divisor *= other == finite[point] ? 1 : finite[point] - other;
  for (int tap = 0; tap < scheme.taps; ++tap) factors[tap] = std::pow(finite[point], tap) / divisor;
  return factors;
}

class Run {
 public:
  Run(WinogradForm form, const float* weights, const ConvolutionJob& job, Execution& node)
      : form_(form),
        weights_(weights),
        job_(job),
        tiling_(form, job.window),
        node_(node),
        direct_(job.window, job.input_channels, tiling_.scheme.outputs, node) {}

  void run() {
    Team& team = node_.team;
    const int64_t tile_bytes = tiling_.points * job_.input_channels * 4;
    const int64_t weight_bytes = tile_bytes * tiling_.pieces * job_.output_channels;
    // A block's transformed input is read once per panel, so it should stay in cache. Each block reads all the weights.
    const int64_t fewest = std::max<int64_t>(weight_bytes > 4 * core_cache_bytes() ? 48 : 18, 6 * tiling_.halo);
    const int64_t wanted = std::max(std::min<int64_t>(core_cache_bytes() * 3 / 8 / tile_bytes, 96), fewest);
    int64_t blocks = ceil_div(tiling_.tiles, wanted + wanted / 4);
    // Threads that share a block trade its data between their caches, so they do only if there is too little for each.
    // They share it by panels, which must then be more than the small blocks that they could have instead.
    const int64_t all_tiles = tiling_.sequences * tiling_.tiles;
    const bool shares_blocks = team.size() > 1 && all_tiles < fewest * team.size() &&
                               panels() >= std::min<int64_t>(all_tiles / (2 * (kTileRows + tiling_.halo)), team.size());
    if (!shares_blocks) blocks = round_up(blocks, team.size() / std::gcd(tiling_.sequences, team.size()));
    const int64_t groups = ceil_div(tiling_.tiles, kTileRows);
    blocks = std::min(blocks, groups);
    const int64_t most = ceil_div(groups, blocks) * kTileRows;
    // An odd number of cache lines from point to point spreads a tile over the cache's sets.
    in_stride_ = round_up((most + tiling_.halo) * job_.input_channels, 32) + 16;
    out_stride_ = round_up(most * k_.panel_width, 32) + 16;
    transformed_ = node_.scratch.take_for_each<float>(shares_blocks ? 1 : team.size(), tiling_.points * in_stride_);
    sums_ = node_.scratch.take_for_each<float>(team.size(), tiling_.points * out_stride_);
    places_ = node_.scratch.take_for_each<Place>(shares_blocks ? 1 : team.size(), most);
    is_finite_ = node_.scratch.take_for_each<bool>(shares_blocks ? 1 : team.size(), most + tiling_.halo);

    const auto block_at = [&](int64_t index) {
      const Range part = part_of(groups, blocks, index % blocks);
      return Block{index / blocks, {part.begin * kTileRows, std::min(part.end * kTileRows, tiling_.tiles)}};
    };
    if (shares_blocks) {
      for (int64_t index = 0; index < tiling_.sequences * blocks; ++index) run_together(block_at(index));
    } else {
      team.for_each(tiling_.sequences * blocks, [&](int64_t index, int member) { run_alone(block_at(index), member); });
    }
    node_.operations =
        2.0 * static_cast<double>(tiling_.sequences * tiling_.tiles) * static_cast<double>(weight_bytes) / 4;
  }

 private:
  struct Block {
    int64_t sequence;
    Range tiles;
  };

  // The output pixels of a tile.
  struct Place {
    int64_t pixel;
    int rows;
    int columns;
  };

  int64_t panels() const { return ceil_div(job_.output_channels, k_.panel_width); }
  int64_t row_step() const { return tiling_.y.axis.dilation * tiling_.x.axis.out; }

  void run_alone(const Block& block, int member) const {
    const FloatMode mode(FloatMode::kFlush);
    transform_input(block, {0, block.tiles.size() + tiling_.halo}, member);
    finish_panels(block, {0, panels()}, member, member);
  }

  void run_together(const Block& block) const {
    const int64_t tile_floats = tiling_.points * job_.input_channels;
    node_.team.for_ranges(block.tiles.size() + tiling_.halo, 4 * tile_floats / k_.lanes, [&](Range rows, int) {
      const FloatMode mode(FloatMode::kFlush);
      transform_input(block, rows, 0);
    });
    node_.team.for_ranges(panels(), block.tiles.size() * tile_floats * tiling_.pieces, [&](Range range, int member) {
      const FloatMode mode(FloatMode::kFlush);
      finish_panels(block, range, 0, member);
    });
  }

  void transform_input(const Block& block, Range rows, int owner) const {
    const WindowAxis& x = tiling_.x.axis;
    const WindowAxis& y = tiling_.y.axis;
    const int64_t width = tiling_.scheme.points();
    const Pixels input = job_.input;
    const int64_t step = x.dilation * input.stride;
    // With a halo, the tiles run on past the end of their one line.
    const int64_t first_band = tiling_.halo > 0 ? 0 : (block.tiles.begin + rows.begin) / tiling_.across;
    int64_t image = block.sequence + first_band / tiling_.down;
    TiledAxis::Cursor down(tiling_.y, first_band % tiling_.down);
    TiledAxis::Cursor across(tiling_.x, block.tiles.begin + rows.begin - first_band * tiling_.across);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t top = down.origin;
      const int64_t left = across.origin;
      if (row < block.tiles.size())
        places_[owner][row] = {(image * y.out + top) * x.out + left, tiling_.y.size(top), tiling_.x.size(left)};
      const float* pixels[kMostPoints];
      const int64_t first = left - x.pad;
      const bool is_inside = first >= 0 && first + (width - 1) * x.dilation < x.in;
      for (int64_t i = 0; i < tiling_.height; ++i) {
        const int64_t line = top + i * y.dilation - y.pad;
        const bool has_line = line >= 0 && line < y.in;
        const int64_t offset = ((image * y.in + line) * x.in + first) * input.stride;
        for (int64_t j = 0; j < width; ++j) {
          const bool exists = has_line && (is_inside || (first + j * x.dilation >= 0 && first + j * x.dilation < x.in));
          pixels[i * width + j] = exists ? input.data + (offset + j * step) : direct_.zeros();
        }
      }
      if (across.advance() == tiling_.across && tiling_.halo == 0) {
        across = {tiling_.x, 0};
        if (down.advance() == tiling_.down) down = {tiling_.y, 0}, ++image;
      }
      is_finite_[owner][row] = k_.winograd_input(form_, pixels, job_.input_channels,
                                                 transformed_[owner] + row * job_.input_channels, in_stride_);
    }
  }

  void finish_panels(const Block& block, Range range, int owner, int member) const {
    const std::span<const Place> places(places_[owner], block.tiles.size());
    const auto columns_of = [&](Range part) {
      return Range{part.begin * k_.panel_width, std::min(part.end * k_.panel_width, job_.output_channels)};
    };
    // Each tile decides for itself, because the blocks depend on the number of threads.
    bool* const flags = is_finite_[owner];
    const bool is_all_finite = std::all_of(flags, flags + places.size() + tiling_.halo, std::identity());
    const auto is_finite = [&](size_t tile) {
      return std::all_of(flags + tile, flags + tile + tiling_.halo + 1, std::identity());
    };
    for (size_t first = 0, end = 0; first < places.size(); first = end) {
      const bool are_finite = is_all_finite || is_finite(first);
      for (end = is_all_finite ? places.size() : first; end < places.size() && is_finite(end) == are_finite;) ++end;
      const std::span<const Place> alike = places.subspan(first, end - first);
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        const Range columns = columns_of({panel, panel + 1});
        // A panel of less than a vector is rare enough to go the direct way too.
        if (are_finite && columns.size() >= k_.lanes) {
          multiply_and_transform(alike, columns, transformed_[owner] + first * job_.input_channels, sums_[member]);
        } else {
          compute_directly(alike, columns, member);
        }
      }
    }
    if (job_.epilogue.has_program()) run_program(places, columns_of(range));
  }

  void multiply_and_transform(std::span<const Place> places, Range columns, const float* transformed,
                              float* sums) const {
    // A panel writes a line here and there, which no hardware prefetcher foresees. These arrive during the products.
    for (const Place& place : places) {
      for (int64_t row = 0; row < place.rows; ++row) {
        for (int64_t i = 0; i < place.columns; ++i)
          __builtin_prefetch(
              job_.output.at(place.pixel + row * row_step() + i * tiling_.x.axis.dilation) + columns.begin, 1, 2);
      }
    }
    const int64_t depth = job_.input_channels;
    k_.multiply({.rows = std::ssize(places),
                 .columns = round_up(columns.size(), k_.lanes),
                 .depth = depth,
                 .taps = tiling_.pieces,
                 .a = transformed,
                 .a_stride = depth,
                 .tap_stride = tiling_.x.axis.dilation * depth,
                 .b = weights_ + columns.begin * tiling_.points * tiling_.pieces * depth,
                 .c = sums,
                 .c_stride = k_.panel_width,
                 .batches = tiling_.points,
                 .a_batch_stride = in_stride_,
                 .c_batch_stride = out_stride_});
    const int64_t column_step = tiling_.x.axis.dilation;
    for (const Place& place : places) {
      Finish finish = job_.epilogue.finish(place.pixel, columns.begin);
      const int64_t addend_row_stride = finish.addend_stride * row_step();
      finish.addend_stride *= column_step;
      k_.winograd_output(form_, sums, out_stride_, columns.size(),
                         {job_.output.at(place.pixel) + columns.begin, job_.output.stride * row_step(),
                          job_.output.stride * column_step, place.rows, place.columns, finish, addend_row_stride});
      sums += k_.panel_width;
    }
  }

  // A NaN or an infinity must reach only the outputs whose windows hold it.
  void compute_directly(std::span<const Place> places, Range columns, int member) const {
    const int64_t dilation = tiling_.x.axis.dilation;
    for (const Place& place : places) {
      const int64_t run = dilation == 1 ? place.columns : 1;
      for (int64_t i = 0; i < int64_t{place.rows} * place.columns; i += run) {
        const int64_t pixel = place.pixel + i / place.columns * row_step() + i % place.columns * dilation;
        direct_.compute(job_.window, job_.input, {pixel, pixel + run},
                        {.columns = columns.size(),
                         .b = job_.weights + columns.begin * job_.window.taps() * job_.input_channels,
                         .c = job_.output.at(pixel) + columns.begin,
                         .c_stride = job_.output.stride,
                         .finish = job_.epilogue.finish(pixel, columns.begin)},
                        member);
      }
    }
  }

  void run_program(std::span<const Place> places, Range columns) const {
    const int64_t step = tiling_.x.axis.dilation;
    for (int64_t phase = 0; phase < std::min(step, std::ssize(places)); ++phase) {
      for (int64_t i = phase; i < std::ssize(places);) {
        // Tiles that continue each other's rows go together.
        Place run = places[i];
        while ((i += step) < std::ssize(places) && places[i].pixel == run.pixel + run.columns * step &&
               places[i].rows == run.rows)
          run.columns += places[i].columns;
        for (int64_t row = 0, pixel = run.pixel; row < run.rows; ++row, pixel += row_step()) {
          job_.epilogue.run_program(job_.output.at(pixel) + columns.begin, job_.output.stride * step, pixel,
                                    run.columns, columns, step);
        }
      }
    }
  }

  const Kernels& k_ = kernels();
  WinogradForm form_;
  const float* weights_;
  const ConvolutionJob& job_;
  Tiling tiling_;
  Execution& node_;
  DirectConvolution direct_;
  int64_t in_stride_ = 0;
  int64_t out_stride_ = 0;
  PerMember<float> transformed_;
  PerMember<float> sums_;
  PerMember<Place> places_;
  PerMember<bool> is_finite_;  // of each transformed row
};

}  // namespace

std::optional<WinogradForm> choose_winograd(const ConvolutionJob& job) {
  constexpr double kBytesPerCycle = 5;  // from memory to one of several busy cores
  constexpr double kCyclesPerPointVector = 4;
  // What a byte of extra memory must save on each run, and the most that one filter may take.
  constexpr double kCyclesPerByte = 0.08;
  constexpr double kBudgetBytes = 48 << 20;

  const int64_t lanes = kernels().lanes;
  if (job.input_channels < lanes || job.output_channels < lanes) return std::nullopt;
  const auto filter = static_cast<double>(packed_floats(job.input_channels, job.output_channels));
  const auto product_cycles = [&](int64_t rows, double weights) {
    return std::max(multiply_cycles(static_cast<double>(std::max<int64_t>(rows, 4)) * weights),
                    4 * weights / kBytesPerCycle);
  };
  // The direct method passes over padding along the outer axis, and seldom along the last.
  double best = 0.95 * product_cycles(job.window.output_pixels(), filter * static_cast<double>(job.window.taps())) *
                std::sqrt(job.window.share_inside());
  std::optional<WinogradForm> choice;
  for (size_t index = 0; index < std::size(kWinogradSchemes); ++index) {
    const auto form = static_cast<WinogradForm>(index);
    if (!applies(form, job.window)) continue;
    const Tiling tiling(form, job.window);
    const double weights = filter * static_cast<double>(tiling.points * tiling.pieces);
    const int64_t vectors = tiling.sequences * (tiling.tiles + tiling.halo) * tiling.points *
                            (job.input_channels + job.output_channels) / lanes;
    const double cycles = static_cast<double>(tiling.sequences) * product_cycles(tiling.tiles, weights) +
                          kCyclesPerPointVector * static_cast<double>(vectors) + kCyclesPerByte * 4 * weights;
    if (cycles < best && 4 * weights <= kBudgetBytes) {
      best = cycles;
      choice = form;
    }
  }
  return choice;
}

static Memory transform_weights(WinogradForm form, const ConvolutionJob& job, Team& team) {
  const Kernels& k = kernels();
  const Tiling tiling(form, job.window);
  const int64_t matrices = tiling.points * tiling.pieces;
  const int64_t taps = tiling.scheme.taps;
  const int64_t width = tiling.x.axis.kernel;
  struct Term {
    std::vector<int64_t> taps;
    std::vector<float> factors;
  };
  std::vector<Term> terms(matrices);
  for (int64_t m = 0; m < matrices; ++m) {
    const int64_t point = m / tiling.pieces;
    const int64_t first_tap = m % tiling.pieces * taps;
    const std::vector<double> across = point_factors(tiling.scheme, point % tiling.scheme.points());
    const std::vector<double> down =
        is_square(form) ? point_factors(tiling.scheme, point / tiling.scheme.points()) : std::vector{1.0};
    for (int64_t i = 0; i < std::ssize(down); ++i) {
      for (int64_t j = 0; j < taps && first_tap + j < width; ++j) {
        if (down[i] * across[j] == 0) continue;
        terms[m].taps.push_back(i * width + first_tap + j);
        terms[m].factors.push_back(static_cast<float>(down[i] * across[j]));
      }
    }
  }

  Memory made = allocate(matrices * packed_floats(job.input_channels, job.output_channels) * sizeof(float));
  team.for_ranges(
      ceil_div(job.output_channels, k.panel_width), matrices * job.input_channels * 16, [&](Range panels, int) {
        for (int64_t column = panels.begin * k.panel_width; column < panels.end * k.panel_width;
             column += k.panel_width) {
          const int64_t floats =
              packed_floats(job.input_channels, std::min<int64_t>(k.panel_width, job.output_channels - column));
          const float* panel = job.weights + column * job.window.taps() * job.input_channels;
          float* out = reinterpret_cast<float*>(made.get()) + column * matrices * job.input_channels;
          for (const Term& term : terms) {
            const float* sources[kMostPoints];
            std::ranges::transform(term.taps, sources, [&](int64_t tap) { return panel + tap * floats; });
            k.combine(sources, term.factors.data(), static_cast<int>(term.taps.size()), floats,
                      std::exchange(out, out + floats));
          }
        }
      });
  return made;
}

Memory WinogradWeights::get(std::optional<WinogradForm> form, const ConvolutionJob& job, Team& team) {
  const bool is_first = !has_run_;
  if (!form && is_first) has_run_ = true;
  if (!form) return nullptr;
  std::unique_lock lock(mutex_);
  Form& own = forms_[static_cast<size_t>(*form)];
  const bool stays = is_first || (own.memory && !own.idle_at);
  if (own.memory == nullptr) own.memory = transform_weights(*form, job, team);
  has_run_ = true;
  own.idle_at = stays ? std::nullopt : std::optional(Bounds::Clock::now() + kIdleTime);
  Memory memory = own.memory;
  lock.unlock();
  if (!stays) chore_.make_due();
  return memory;
}

bool WinogradWeights::tidy() {
  const std::scoped_lock lock(mutex_);
  for (Form& form : forms_) {
    if (form.idle_at && *form.idle_at < Bounds::Clock::now()) form = {};
  }
  return std::ranges::any_of(forms_, [](const Form& form) { return form.idle_at.has_value(); });
}

void run_winograd(WinogradForm form, const float* weights, const ConvolutionJob& job, Execution& node) {
  constexpr std::string_view kNames[] = {"Winograd F(2x2, 3x3)", "Winograd F(4x4, 3x3)", "Winograd F(2x2, 5x5)",
                                         "Winograd F(4, 3)", "Winograd F(4, 4)"};
  node.method = kNames[static_cast<size_t>(form)];
  Run(form, weights, job, node).run();
}

}  // namespace ortolan::engine
