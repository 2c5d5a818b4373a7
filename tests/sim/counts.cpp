// SPDX-License-Identifier: GPL-2.0
// Usage: sim-counts SIZE COUNT
// Host b sends host a that many WRITEs, each awaited, over one cable between hosts of one CPU. It
// prints what that cost each host. tests/lab/scenarios/simulator_test.cpp does the same in the lab.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "program.h"

namespace sim {
namespace {

void write_each(const Connection& connection, const Request& write, size_t count) {
    for (size_t i = 0; i < count; ++i) {
        connection.from.qp.post(write);
        std::optional<ibv_wc> wc;
        while (!(wc = connection.from.sends.poll())) {
            keep_polling();
        }
        if (wc->status != IBV_WC_SUCCESS) {
            fail("a WRITE fails with status %d", wc->status);
        }
    }
    // The last acknowledgements count too.
    sleep_for(100 * kMilli);
}

void print_change(char host, const Counts& before, const Counts& after) {
    for (const auto& [name, count] : {std::pair{"frames", &Counts::frames},
                                      {"bytes", &Counts::bytes},
                                      {"register_writes", &Counts::register_writes},
                                      {"interrupts", &Counts::interrupts}}) {
        std::printf("%c.%s %" PRIu64 "\n", host, name, after.*count - before.*count);
    }
}

void run(size_t size, size_t count) {
    World world({.cpus = 1, .cables = 1, .benchmark = true});
    const Process a(world.host(0));
    const Process b(world.host(1));
    const Connection connection(b, a);
    const Buffer target(a, size);
    const Buffer source(b, size);
    const Request write = Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(target);
    const auto send_batch = [&] { write_each(connection, write, count); };

    // As in the lab, a first batch is left out.
    Thread(b.host, send_batch).join();
    const Counts before[] = {world.counts(0), world.counts(1)};
    Thread(b.host, send_batch).join();
    print_change('a', before[0], world.counts(0));
    print_change('b', before[1], world.counts(1));
}

// 0 unless the whole text is a number.
size_t number(const char* text) {
    char* end = nullptr;
    const size_t value = std::strtoul(text, &end, 10);
    return *end == '\0' && *text != '-' ? value : 0;
}

}  // namespace
}  // namespace sim

int main(int argc, char** argv) {
    if (argc != 3 || sim::number(argv[1]) == 0 || sim::number(argv[2]) == 0) {
        std::fputs("Usage: tests/sim/counts SIZE COUNT, both positive numbers\n", stderr);
        return 2;
    }
    sim::run(sim::number(argv[1]), sim::number(argv[2]));
}
