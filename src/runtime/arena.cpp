#include "runtime/arena.h"

#include <algorithm>
#include <utility>

namespace ortolan::engine {

void Arena::save(State& state) const {
  state.free = free_;
  state.open_block = open_block_;
  state.used = used_;
}

void Arena::restore(const State& state) {
  free_ = state.free;
  open_block_ = state.open_block;
  used_ = state.used;
  open_size_ = 0;
}

Arena::Place Arena::take(int64_t bytes) {
  bytes = round_up(std::max<int64_t>(bytes, 1), kAlignment);
  auto best = free_.end();
  for (auto gap = free_.begin(); gap != free_.end(); ++gap) {
    if (gap->bytes.size() >= bytes && (best == free_.end() || gap->bytes.size() < best->bytes.size())) best = gap;
  }
  if (best != free_.end()) {
    const Place place = {best->block, {best->bytes.begin, best->bytes.begin + bytes}};
    best->bytes.begin += bytes;
    if (best->bytes.size() == 0) free_.erase(best);
    return place;
  }
  int64_t begin = open_size_;
  if (!free_.empty() && free_.back().block == open_block_ && free_.back().bytes.end == open_size_) {
    begin = free_.back().bytes.begin;
    free_.pop_back();
  }
  open_size_ = checked_add(begin, bytes);
  return {open_block_, {begin, open_size_}};
}

void Arena::give_back(const Place& place) {
  const auto key = [](const Place& p) { return std::pair(p.block, p.bytes.begin); };
  const auto touches = [](const Place& a, const Place& b) {
    return a.block == b.block && a.bytes.end == b.bytes.begin;
  };
  auto gap = free_.insert(std::ranges::lower_bound(free_, key(place), {}, key), place);
  if (gap != free_.begin() && touches(gap[-1], *gap)) {
    gap[-1].bytes.end = gap->bytes.end;
    gap = free_.erase(gap) - 1;
  }
  if (gap + 1 != free_.end() && touches(*gap, gap[1])) {
    gap->bytes.end = gap[1].bytes.end;
    free_.erase(gap + 1);
  }
}

void Arena::commit(Allocator* allocator) {
  if (open_size_ == 0) return;
  if (open_block_ == blocks_.size()) blocks_.emplace_back();
  GrowingBlock& block = blocks_[open_block_++];
  const size_t before = block.capacity();
  used_ += open_size_;
  block.reserve(std::exchange(open_size_, 0), allocator);
  capacity_ += block.capacity() - before;
}

}  // namespace ortolan::engine
