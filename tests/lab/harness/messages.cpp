// SPDX-License-Identifier: GPL-2.0
#include "harness/messages.h"

#include <fmt/format.h>

#include <stdexcept>

#include "harness/product.h"

namespace lab {

using namespace std::chrono_literals;

std::vector<Batch> send_batches(const Lab& lab, const Messages& messages, unsigned batches) {
    const std::string command =
        fmt::format("VERBS_SERVER={} exec messages {} {} {} {}", quote(strix_address(lab.a)),
                    messages.kind, messages.size, messages.per_batch, messages.pause.count());
    Job target = lab.a.start("VERBS_FIRST=1 " + command);
    Job sender = lab.b.open(command, false);
    std::vector<Batch> results;
    for (unsigned number = 0; number <= batches; ++number) {
        const Counts before = lab.counters();
        sender.send({.type = JobMessage::Type::kInput, .data = "\n"});
        if (!sender.wait_for_output(fmt::format("batch {}\n", number))) {
            throw std::runtime_error(Pair{.a = target.wait(1s), .b = sender.wait(1s)}.describe());
        }
        if (number != 0) {
            const Words line = split_words(split_lines(sender.so_far().out).back());
            results.push_back({lab.counters() - before, parse_number(line.at(0))});
        }
    }
    sender.send({.type = JobMessage::Type::kInput});
    Pair{.a = target.wait(), .b = sender.wait()}.checked();
    return results;
}

uint64_t register_writes(const Counts& counts, char host) {
    return counts.sum(fmt::format("{}.*.register_writes", host)) +
           counts.sum(fmt::format("{}.*.?x_doorbells", host));
}

}  // namespace lab
