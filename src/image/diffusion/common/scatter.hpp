#pragma once

// Loops in which each pixel adds to those that it has edges to.

#include <algorithm>

#include "core/math/integers.hpp"
#include "core/parallel/this_backend.hpp"
#include "image/diffusion/laplacian.hpp"

namespace zono::image {

/// Calls `body(channel, pixel)`, which may `deposit` at the pixel and the ends of its edges.
template <class Body>
void scatter(const CudaBackend& gpu, const char* name, const Laplacian& laplacian, index_t channels,
             const Body& body) {
  const Raster& raster = laplacian.raster;
  const auto split = [=, pixels = raster.pixels()] ZONO_ANYWHERE(index_t i) {
    const index_t channel = channels == 1 ? 0 : i / pixels;
    body(channel, i - channel * pixels);
  };
  for_each(gpu, name, channels * raster.pixels(), split);
}

/// Blocks twice as wide as the reach, in four colours: two of one colour share no cell.
template <class Body>
void scatter(const CpuBackend& cpu, const char* name, const Laplacian& laplacian, index_t channels,
             const Body& body) {
  const Raster& raster = laplacian.raster;
  const index_t rows = std::max<index_t>(2 * index_t{laplacian.reach[0]}, 8);
  const index_t columns =
      std::max<index_t>(2 * index_t{laplacian.reach[1]}, 2048 / raster.extents[2] + 1);
  for (int colour = 0; colour < 4; ++colour) {
    const index_t down = (ceil_div<index_t>(raster.extents[0], rows) + 1 - colour / 2) / 2;
    const index_t across = (ceil_div<index_t>(raster.extents[1], columns) + 1 - colour % 2) / 2;
    const auto visit = [&](index_t block) {
      const Body local = body;  // Its members can then stay in registers across the deposits.
      const index_t channel = block / across / down;
      const index_t top = (block / across % down * 2 + colour / 2) * rows;
      const index_t left = (block % across * 2 + colour % 2) * columns;
      const index_t run = std::min(columns, raster.extents[1] - left) * raster.extents[2];
      for (index_t row = top; row < std::min<index_t>(top + rows, raster.extents[0]); ++row) {
        const index_t first = (row * raster.extents[1] + left) * raster.extents[2];
        for (index_t pixel = first; pixel < first + run; ++pixel) {
          local(channel, pixel);
        }
        cpu.poll();
      }
    };
    const index_t size = rows * std::min<index_t>(columns, raster.extents[1]) * raster.extents[2];
    for_each(cpu, name, channels * down * across, visit, 8 * size);
  }
}

}  // namespace zono::image
