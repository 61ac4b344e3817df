#pragma once

#include "graph/operator.h"
#include "tensor/widen.h"

// Walks along one axis in order, for any numeric type.
namespace ortolan::engine {

// Calls `work` with a widened copy of each line of a dense input along `axis`.
template <class Wide>
void for_lines(Execution& node, size_t axis, FunctionRef<void(int64_t line, std::span<Wide> values, int member)> work) {
  const Tensor& x = node.in(0);
  const int64_t length = x.shape[axis];
  const int64_t inner = element_count(x.shape, axis + 1);
  const PerMember<Wide> values = node.scratch.take_for_each<Wide>(node.team.size(), length);
  node.team.for_ranges(x.count() / length, 3 * length + 20, [&](Range lines, int member) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      widen(x.type, x.data + (line / inner * length * inner + line % inner) * element_size(x.type), inner, length,
            values[member]);
      work(line, {values[member], static_cast<size_t>(length)}, member);
    }
  });
}

// Writes values as one line of a dense output.
template <class Wide>
void store_line(std::span<const Wide> values, const Tensor& y, size_t axis, int64_t line) {
  const int64_t length = y.shape[axis];
  const int64_t inner = element_count(y.shape, axis + 1);
  const int64_t size = element_size(y.type);
  std::byte* to = y.data + (line / inner * length * inner + line % inner) * size;
  const int64_t run = inner == 1 ? length : 1;
  for (int64_t i = 0; i < length; i += run) narrow(&values[i], run, y.type, to + i * inner * size);
}

// Neighbouring lines of a dense input, which are walked together because each step of theirs is contiguous.
struct Band {
  int64_t first_line;
  int64_t columns;
  int64_t start;
  int64_t stride;

  int64_t offset(int64_t step) const { return start + step * stride; }
};

inline constexpr int64_t kFewestColumns = 8;
inline constexpr int64_t kMostColumns = 512;

inline void for_bands(Execution& node, size_t axis, FunctionRef<void(const Band&)> work) {
  const Shape& shape = node.in(0).shape;
  const int64_t inner = element_count(shape, axis + 1);
  const int64_t bands = ceil_div(inner, kMostColumns);
  node.team.for_ranges(
      element_count(shape, 0, axis) * bands, shape[axis] * (20 + inner / bands), [&](Range range, int) {
        for (int64_t i = range.begin; i < range.end; ++i) {
          const Range part = part_of(inner, bands, i % bands);
          work({i / bands * inner + part.begin, part.size(), i / bands * shape[axis] * inner + part.begin, inner});
        }
      });
}

}  // namespace ortolan::engine
