// SPDX-License-Identifier: GPL-2.0
#include "harness/thunderbolt_net.h"

#include <fmt/format.h>

#include "harness/json.h"
#include "harness/product.h"

namespace lab {

void thunderbolt_net_up(const Lab& lab) {
    // The interface needs the peer's module too.
    lab.a.output("modprobe thunderbolt_net");
    lab.b.output("modprobe thunderbolt_net");
    for (const auto& [host, address] :
         {std::pair(lab.a, kThunderboltNetA), std::pair(lab.b, std::string("198.18.0.2"))}) {
        host.await("test -e /sys/class/net/thunderbolt0");
        host.output(fmt::format(
            "ip address replace {}/30 dev thunderbolt0 && ip link set thunderbolt0 mtu 9000 up",
            address));
    }
    lab.b.await("ping -c 1 -W 1 " + kThunderboltNetA);
}

void thunderbolt_net_down(const Lab& lab) {
    lab.a.output("rmmod thunderbolt_net");
    lab.b.output("rmmod thunderbolt_net");
}

double tcp_rate(const Lab& lab, const std::string& address_of_a, unsigned seconds) {
    constexpr unsigned kIperfPort = 5201;
    const Pair pair = run_server_and_client(
        lab.a, "iperf3 --server --one-off", lab.b,
        fmt::format("iperf3 --json --time {} --client {}", seconds, quote(address_of_a)),
        kCommandTimeout + std::chrono::seconds(seconds), kIperfPort);
    return parse_number(json_value(pair.checked().b.out, "/end/sum_received/bits_per_second")) / 8;
}

}  // namespace lab
