// The threads of a block as teams of `lanes` threads, each of which works on one chunk of one row of n elements.
//
// Neighbouring threads should read neighbouring elements. So they are in one team, unless the kernel works `across`
// rows that lie side by side. Every thread must reach every barrier: a team without a row gets an empty chunk.

#include "arguments.cuh"
#include "monoids.cuh"

struct Team {
    u32 lanes, lane;
    u32 spacing; // between the threads of neighbouring lanes
    Index place, chunk, begin, end;
    Rows rows;

    explicit Team(const Arguments &arguments) {
        lanes = arguments.lanes;
        const u32 teams = THREADS / lanes;
        spacing = arguments.across ? teams : 1;
        lane = threadIdx.x / spacing % lanes;
        const Index n = arguments.n, length = arguments.chunk, chunks = divide_up(n, length);
        const Index team = arguments.across ? threadIdx.x % teams : threadIdx.x / lanes;
        place = blockIdx.x / chunks * teams + team;
        const bool has_row = place < Index(arguments.places);
        chunk = blockIdx.x % chunks;
        begin = chunk * length;
        end = has_row ? lesser(n, begin + length) : begin;
        rows = locate(arguments, has_row ? place : 0);
    }

    // Whether this is the thread that writes the team's result.
    bool leads() const { return lane == 0 && begin < end; }

    // Calls `visit` with this thread's share of the chunk's positions.
    template <class Visit> void each(Visit visit) const {
        for (Index at = begin + lane; at < end; at += lanes) visit(at);
    }

    // The combination of `read` over the chunk's positions, for every lane. Only a few terms are added in sequence.
    template <class Monoid, class Read> auto fold(Read read) const {
        using State = decltype(Monoid::identity());
        State total = Monoid::identity();
        for (Index at = begin + lane; at < end; at += BATCH * lanes) {
            State batch[BATCH];
            UNROLL
            for (int i = 0; i < BATCH; i++) batch[i] = at + i * lanes < end ? read(at + i * lanes) : Monoid::identity();
            UNROLL
            for (int i = 0; i < BATCH - 1; i++) // a tournament, whose results replace the entries that are used up
                batch[i] = Monoid::merge(batch[2 * i % BATCH], batch[(2 * i + 1) % BATCH]);
            total = Monoid::merge(total, batch[BATCH - 2]);
        }

        __shared__ State totals[THREADS];
        totals[threadIdx.x] = total;
        __syncthreads();
        for (u32 half = lanes / 2; half; half /= 2) {
            if (lane < half) totals[threadIdx.x] = total = Monoid::merge(total, totals[threadIdx.x + half * spacing]);
            __syncthreads();
        }
        total = totals[threadIdx.x - lane * spacing];
        __syncthreads();
        return total;
    }
};
