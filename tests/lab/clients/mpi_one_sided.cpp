// SPDX-License-Identifier: GPL-2.0
// Each of two ranks writes the other's window with MPI_Put, and then reads it with MPI_Get. Every
// element is checked.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <numeric>
#include <vector>

namespace {

std::vector<int> values_of(int rank, int count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 1 + 7 * rank);
    return values;
}

// Returns what this rank got from the other.
std::vector<int> exchange(bool put, int rank, int count) {
    std::vector<int> own = values_of(rank, count);
    std::vector<int> received(count);
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(put ? received.data() : own.data(), count * sizeof(int), sizeof(int),
                   MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (put) {
        MPI_Put(own.data(), count, MPI_INT, 1 - rank, 0, count, MPI_INT, window);
    } else {
        MPI_Get(received.data(), count, MPI_INT, 1 - rank, 0, count, MPI_INT, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    return received;
}

}  // namespace

int main(int argc, char** argv) {
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    bool right = ranks == 2;
    for (const bool put : {true, false}) {
        for (const int count : {1, 1000, 500000}) {
            right = exchange(put, rank, count) == values_of(1 - rank, count) && right;
        }
    }
    std::printf("rank %d is %s\n", rank, right ? "right" : "wrong");
    MPI_Finalize();
    return right ? 0 : 1;
}
