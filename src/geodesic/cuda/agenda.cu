#include "geodesic/cuda/visit.cuh"

namespace zono::geodesic {
namespace {

/// A prime number of owners spreads every line and plane of tiles over all of them.
std::uint32_t prime_up_to(std::uint32_t limit) {
  for (std::uint32_t divisor = 2; divisor * divisor <= limit; ++divisor) {
    if (limit % divisor == 0) {
      --limit;
      divisor = 1;
    }
  }
  return limit;
}

__global__ void clear_kernel(Predecessor predecessor, Course course, Worklist worklist) {
  predecessor.await();
  const index_t tile = thread_index();
  if (tile < index_t{worklist.owners.value()} * worklist.tiles_per_owner) {
    worklist.levels[tile] = kIdle;
  }
  if (tile < course.problems * course.grid.tile_count()) {
    worklist.ceilings[tile] = course.reaches[course.tile_of_medium(tile)].axes > 0 ? kIdle : 0;
  }
  if (tile == 0) {
    *worklist.unfinished = 0;
  }
}

/// A warp takes a tile.
__global__ void announce_kernel(Predecessor predecessor, Course course, News news,
                                Worklist worklist) {
  predecessor.await();
  const index_t number = thread_index() / kWarpSize;
  if (number >= course.problems * news.tiles || news.inverted[number] == 0) {
    return;
  }
  const auto tile = static_cast<std::uint32_t>(number % news.tiles);
  const auto first = static_cast<std::uint32_t>(number - tile);
  const Box box = tiles_around(course.grid, course.grid.position_of_tile(tile),
                               course.audiences[course.tile_of_medium(number)]);
  unsigned woken = 0;
  for (std::uint32_t i = lane_index(); i < box.size(); i += kWarpSize) {
    const Visit call{first + tile_at(course.grid, box[i]), ~news.inverted[number]};
    woken += call.level <= worklist.ceilings[call.tile] && worklist.request(call) ? 1 : 0;
  }
  if (woken = sum_in_warp(woken); lane_index() == 0 && woken > 0) {
    atomicAdd(worklist.unfinished, woken);
  }
}

}  // namespace

Agenda::Agenda(const CudaBackend& gpu, const Course& course, const News& news,
               int resident_blocks) {
  const index_t tiles = course.problems * course.grid.tile_count();
  const auto owners =
      static_cast<std::uint32_t>(std::min<index_t>(prime_up_to(resident_blocks), tiles));
  levels_ = gpu.allocate<Level>(round_up<index_t>(tiles, owners));
  ceilings_ = gpu.allocate<Level>(tiles);
  unfinished_ = gpu.allocate<unsigned long long>(1);
  worklist_ = {.owners = Divisor(owners),
               .tiles_per_owner = static_cast<std::uint32_t>(levels_.size() / owners),
               .levels = levels_.data(),
               .ceilings = ceilings_.data(),
               .unfinished = unfinished_.data()};
  launch(gpu, "geodesic.clear", clear_kernel, grid_for(levels_.size()), course, worklist_);
  launch(gpu, "geodesic.announce", announce_kernel, grid_for(tiles * kWarpSize), course, news,
         worklist_);
}

}  // namespace zono::geodesic
