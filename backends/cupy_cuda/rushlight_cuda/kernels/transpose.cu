// A copy whose sides are contiguous along different dimensions. A block turns a tile over in shared memory.
//
// `out` steps along a dimension of size `width`, and `x` along one of size `height`. `out_pitch` and `x_pitch` are
// their strides along the other of the two.

#include "arguments.cuh"

KERNEL {
    // The spare column puts the elements of a column into different banks.
    __shared__ decltype(Rows::out)::Stored tile[TILE][TILE + 1];
    const Index width = arguments.width, height = arguments.height;
    const Index across = divide_up(width, TILE), down = divide_up(height, TILE);
    const Index left = blockIdx.x % across * TILE, top = blockIdx.x / across % down * TILE;
    const Rows rows = locate(arguments, blockIdx.x / across / down);
    const Index lane = threadIdx.x % TILE;

    UNROLL
    for (Index pass = 0; pass < TILE; pass += THREADS / TILE) {
        const Index line = pass + threadIdx.x / TILE;
        if (left + line >= width || top + lane >= height) continue;
        const auto element = rows.x.first[(left + line) * Index(arguments.x_pitch) + (top + lane) * rows.x.step];
        tile[line][lane] = narrow<decltype(Rows::out)::Stored>(widen(element));
    }
    __syncthreads();
    UNROLL
    for (Index pass = 0; pass < TILE; pass += THREADS / TILE) {
        const Index line = pass + threadIdx.x / TILE;
        if (top + line >= height || left + lane >= width) continue;
        rows.out.first[(top + line) * Index(arguments.out_pitch) + (left + lane) * rows.out.step] = tile[lane][line];
    }
}
