// SPDX-License-Identifier: GPL-2.0
// All-reduces small and large vectors with MPI, and checks every element.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <numeric>
#include <vector>

int main(int argc, char** argv) {
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    bool right = ranks == 2;
    for (const int count : {1, 1000, 500000}) {
        std::vector<int> values(count);
        std::iota(values.begin(), values.end(), 7 * rank);
        MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; i < count; ++i) {
            right = right && values[i] == 2 * i + 7;
        }
    }
    std::printf("rank %d is %s\n", rank, right ? "right" : "wrong");
    MPI_Finalize();
    return right ? 0 : 1;
}
