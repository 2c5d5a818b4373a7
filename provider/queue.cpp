// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>

#include <cerrno>

#include "objects.h"

int strix_queue_map(strix_queue* queue, int fd, const strix_abi_queue* layout) {
    if (layout->size == 0) {
        return 0;
    }
    void* memory = mmap(nullptr, layout->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                        static_cast<off_t>(layout->offset));
    if (memory == MAP_FAILED) {
        return errno;
    }
    queue->ring = static_cast<strix_abi_ring*>(memory);
    queue->layout = *layout;
    return 0;
}

void strix_queue_unmap(strix_queue* queue) {
    if (queue->ring != nullptr) {
        munmap(queue->ring, queue->layout.size);
    }
    queue->ring = nullptr;
}
