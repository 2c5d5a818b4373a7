// SPDX-License-Identifier: GPL-2.0
#include "kernel/net.h"

#include <cstring>

#include "kernel/memory.h"

using namespace sim;

namespace {

struct Network : Facility {
    std::vector<net_device*> interfaces;
    std::deque<Packet> received;
    mutex rtnl{{"the RTNL", 0, nullptr, nullptr, 0, 0}};
    spinlock_t transmit_lock{{"an interface's transmit lock", 0, nullptr, nullptr, 0, 0}};
};

Network& network() {
    return this_host().facility<Network>();
}

void set_running(net_device* netdev, bool running) {
    mutex_lock(&network().rtnl);
    if (netdev->running != running) {
        netdev->running = running;
        (running ? netdev->netdev_ops->ndo_open : netdev->netdev_ops->ndo_stop)(netdev);
    }
    mutex_unlock(&network().rtnl);
}

}  // namespace

namespace sim {

void set_interface_up(Host& host, bool up) {
    move_to(host);
    set_running(network().interfaces.at(0), up);
}

void send_packet(Host& host, std::span<const uint8_t> packet, bool gso) {
    move_to(host);
    net_device* netdev = network().interfaces.at(0);
    sk_buff* skb = alloc_skb_with_frags(packet.size(), 0, 0, nullptr, GFP_KERNEL);
    std::memcpy(skb->data, packet.data(), packet.size());
    skb->len = packet.size();
    skb->gso = gso;
    skb->queue_mapping = netdev->netdev_ops->ndo_select_queue(netdev, skb, nullptr);
    const netdev_queue& queue = netdev->queues[skb->queue_mapping];
    while (skb != nullptr) {
        while (queue.stopped) {
            sleep_on(&queue.stopped);
        }
        spin_lock_bh(&network().transmit_lock);
        if (!queue.stopped) {
            netdev->netdev_ops->ndo_start_xmit(skb, netdev);
            skb = nullptr;
        }
        spin_unlock_bh(&network().transmit_lock);
    }
}

std::deque<Packet>& received_packets(Host& host) {
    return host.facility<Network>().received;
}

}  // namespace sim

net_device* alloc_netdev_dummy(size_t private_size) {
    auto* netdev = static_cast<net_device*>(
        kmalloc(sizeof(net_device) + private_size, GFP_KERNEL | __GFP_ZERO));
    for (unsigned i = 0; netdev != nullptr && i < SIM_TX_QUEUES; ++i) {
        netdev->queues[i].dev = netdev;
    }
    return netdev;
}

void free_netdev(net_device* netdev) {
    kfree(netdev);
}

int register_netdev(net_device* netdev) {
    might_sleep();
    network().interfaces.push_back(netdev);
    return 0;
}

void unregister_netdev(net_device* netdev) {
    set_running(netdev, false);
    std::erase(network().interfaces, netdev);
}

void netif_tx_wake_queue(netdev_queue* queue) {
    queue->stopped = false;
    wake(&queue->stopped);
}

void napi_gro_receive(napi_struct* /*napi*/, sk_buff* skb) {
    if (this_cpu().context() != Context::kSoftirq || this_cpu().preempt_off != 0) {
        fail("the IP stack is entered outside a softirq, or under a lock");
    }
    network().received.emplace_back(skb->data, skb->data + skb->len);
    kfree(skb);
}

sk_buff* alloc_skb_with_frags(unsigned long linear, unsigned long paged, int /*order*/,
                              int* /*error*/, gfp_t flags) {
    auto* skb = static_cast<sk_buff*>(kmalloc(sizeof(sk_buff) + linear + paged, flags));
    if (skb != nullptr) {
        *skb = {};
        skb->data = reinterpret_cast<u8*>(skb + 1);
    }
    return skb;
}

sk_buff* skb_clone(sk_buff* skb, gfp_t flags) {
    sk_buff* clone = alloc_skb_with_frags(skb->len, 0, 0, nullptr, flags);
    if (clone != nullptr) {
        u8* data = clone->data;
        *clone = *skb;
        clone->data = static_cast<u8*>(std::memcpy(data, skb->data, skb->len));
    }
    return clone;
}

void dev_kfree_skb_any(sk_buff* skb) {
    kfree(skb);
}

void skb_queue_tail(sk_buff_head* queue, sk_buff* skb) {
    spin_lock_irq(&queue->lock);
    skb->next = nullptr;
    (queue->qlen++ == 0 ? queue->first : queue->last->next) = skb;
    queue->last = skb;
    spin_unlock_irq(&queue->lock);
}

void skb_queue_head(sk_buff_head* queue, sk_buff* skb) {
    spin_lock_irq(&queue->lock);
    skb->next = queue->first;
    queue->first = skb;
    queue->last = queue->qlen++ == 0 ? skb : queue->last;
    spin_unlock_irq(&queue->lock);
}

sk_buff* skb_dequeue(sk_buff_head* queue) {
    spin_lock_irq(&queue->lock);
    sk_buff* skb = queue->first;
    if (skb != nullptr) {
        queue->first = skb->next;
        --queue->qlen;
    }
    spin_unlock_irq(&queue->lock);
    return skb;
}
