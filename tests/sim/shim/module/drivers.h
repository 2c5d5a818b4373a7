// SPDX-License-Identifier: GPL-2.0
// The driver model, networking, Thunderbolt and RDMA.
#pragma once

#include <linux/in.h>
#include <linux/ip.h>

#include "shim/module/core.h"
#include "shim/rdma.h"
#include "shim/thunderbolt.h"

#define dev_name(dev) ((const char*)(dev)->kobj.name)
#define dev_get_drvdata(dev) ((dev)->driver_data)
#define platform_set_drvdata(device, data) ((device)->dev.driver_data = (data))
#define platform_device_register_simple(text, number, resources, count) \
    platform_device_register_full(&(struct platform_device_info){.name = text, .id = number})

// The hosts have no PCI host bridge, so the module makes no link in sysfs.
struct pci_dev {
    struct device dev;
};
#define pci_get_domain_bus_and_slot(domain, bus, function) ((struct pci_dev*)NULL)
#define pci_dev_put(device) ((void)(device))
#define sysfs_create_link(directory, target, name) (-ENOSYS)
#define sysfs_remove_link(directory, name) ((void)(directory))

#define device_is_registered(dev) true
#define register_reboot_notifier(block) bus_register_notifier(NULL, block)
#define unregister_reboot_notifier(block) bus_unregister_notifier(NULL, block)

#define dev_info(dev, format, ...) sim_log("%s: " format, dev_name(dev), ##__VA_ARGS__)
#define dev_info_ratelimited dev_info
#define dev_warn dev_info
#define dev_warn_once dev_info
#define dev_warn_ratelimited dev_info
#define dev_dbg dev_info
#define ibdev_dbg(device, format, ...) ((void)(device), sim_log(format, ##__VA_ARGS__))

#define DEVICE_ATTR_RO(name) struct device_attribute dev_attr_##name = {{#name}, name##_show}
#define DEVICE_ATTR_WO(name) struct device_attribute dev_attr_##name = {{#name}, NULL, name##_store}
#define DEVICE_ATTR_RW(name) \
    struct device_attribute dev_attr_##name = {{#name}, name##_show, name##_store}
#define ATTRIBUTE_GROUPS(name)                                                  \
    static const struct attribute_group name##_group = {.attrs = name##_attrs}; \
    static const struct attribute_group* name##_groups[] = {&name##_group, NULL}
#define sysfs_emit(buffer, ...) sysfs_emit_at(buffer, 0, __VA_ARGS__)
#define sysfs_emit_at(buffer, at, ...) sim_snprintf((buffer) + (at), PAGE_SIZE - (at), __VA_ARGS__)
#define sysfs_match_string(choices, text) sim_match_string(choices, ARRAY_SIZE(choices), text)
#define DEFINE_SIMPLE_DEV_PM_OPS(name, suspend, resume) \
    const struct dev_pm_ops name = {suspend, resume}
#define pm_sleep_ptr(pointer) (pointer)

#define IP_DF 0x4000
#define alloc_netdev_mqs(size, name, naming, setup, tx_queues, rx_queues) \
    (WARN_ON((tx_queues) != SIM_TX_QUEUES), alloc_netdev_dummy(size))
#define netdev_priv(netdev) ((void*)((netdev) + 1))
#define SET_NETDEV_DEV(netdev, device) ((netdev)->dev.parent = (device))
#define ether_addr_copy(to, from) memcpy(to, from, ETH_ALEN)
#define eth_hw_addr_set(netdev, address) ether_addr_copy((netdev)->dev_addr, address)
#define eth_mac_addr(netdev, address) (eth_hw_addr_set(netdev, address), 0)
#define eth_validate_addr NULL
#define ethtool_op_get_ts_info NULL
#define eth_zero_addr(address) memset(address, 0, ETH_ALEN)
#define is_zero_ether_addr(address) (memchr_inv(address, 0, ETH_ALEN) == NULL)
#define eth_type_trans(skb, netdev) get_unaligned((__be16*)((skb)->data + 2 * ETH_ALEN))
#define netif_running(netdev) ((netdev)->running)
#define netif_carrier_on(netdev) ((netdev)->carrier = true)
#define netif_carrier_off(netdev) ((netdev)->carrier = false)
#define netdev_get_tx_queue(netdev, index) (&(netdev)->queues[index])
#define netif_tx_stop_queue(queue) ((queue)->stopped = true)
#define netif_tx_queue_stopped(queue) ((queue)->stopped)
#define skb_get_queue_mapping(skb) ((skb)->queue_mapping)
#define skb_headlen(skb) ((skb)->len - (skb)->data_len)
#define netdev_xmit_more() false
#define dev_core_stats_rx_dropped_inc(netdev) ((netdev)->counts.rx_dropped++)
#define dev_core_stats_tx_dropped_inc(netdev) ((netdev)->counts.tx_dropped++)
#define dev_sw_netstats_rx_add(netdev, bytes) \
    ((netdev)->counts.rx_packets++, (netdev)->counts.rx_bytes += (bytes))
#define dev_sw_netstats_tx_add(netdev, packets, bytes) \
    ((netdev)->counts.tx_packets += (packets), (netdev)->counts.tx_bytes += (bytes))
#define dev_get_stats dev_get_tstats64
#define dev_consume_skb_any dev_kfree_skb_any
#define skb_tx_timestamp(skb) ((void)(skb))
#define skb_copy_bits(skb, offset, to, size) sim_memcpy(to, (skb)->data + (offset), size)
#define skb_store_bits(skb, offset, from, size) sim_memcpy((skb)->data + (offset), from, size)
#define skb_reserve(skb, size) ((skb)->data += (size))
#define netif_set_tso_max_size(netdev, size) ((void)(netdev))
#define __netdev_tx_sent_queue(queue, bytes, more) ((queue)->queued_bytes += (bytes), !(more))
#define netdev_tx_completed_queue(queue, packets, bytes) \
    ((void)WARN_ON(((queue)->queued_bytes -= (bytes)) < 0))
#define skb_is_gso(skb) ((skb)->gso)
#define virtio_net_hdr_from_skb(skb, header, ...) (*(header) = (skb)->offloads, 0)
#define virtio_net_hdr_to_skb(skb, header, little_endian) ((skb)->offloads = *(header), 0)
#define skb_queue_head_init(queue) (*(queue) = (struct sk_buff_head){.lock = {{SIM_WHERE(queue)}}})
#define skb_queue_len_lockless(queue) READ_ONCE((queue)->qlen)
#define skb_queue_empty_lockless(queue) (skb_queue_len_lockless(queue) == 0)

static inline void dev_get_tstats64(struct net_device* netdev, struct rtnl_link_stats64* stats) {
    *stats = netdev->counts;
}
static inline void netif_tx_start_all_queues(struct net_device* netdev) {
    for (unsigned i = 0; i < SIM_TX_QUEUES; i++) {
        netif_tx_wake_queue(&netdev->queues[i]);
    }
}
static inline u32 ethtool_op_get_link(struct net_device* netdev) {
    return netdev->carrier;
}
static inline void* skb_put(struct sk_buff* skb, unsigned size) {
    skb->len += size;
    return skb->data + skb->len - size;
}
static inline void skb_queue_purge(struct sk_buff_head* queue) {
    for (struct sk_buff* skb; (skb = skb_dequeue(queue));) {
        dev_kfree_skb_any(skb);
    }
}
static inline void addrconf_addr_eui48(u8* eui, const u8* mac) {
    const u8 made[] = {mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
    memcpy(eui, made, sizeof(made));
}

#define tb_is_xdomain(dev) (tb_to_xdomain(dev) != NULL)
#define tb_ring_dma_device(ring) ((ring)->nhi->dev)
#define tb_to_service(device) container_of(device, struct tb_service, dev)
#define tb_service_parent(service) tb_to_xdomain((service)->dev.parent)
#define tb_service_get_drvdata(service) dev_get_drvdata(&(service)->dev)
#define tb_service_set_drvdata(service, data) ((service)->dev.driver_data = (data))
// Services and XDomains last as long as the simulation.
#define tb_xdomain_put(xd) ((void)(xd))
#define tb_service_get(service) (service)
#define tb_service_put(service) ((void)(service))

union rdma_network_hdr {
    struct {
        __be32 version_tclass_flow;
        __be16 paylen;
        u8 next_hdr, hop_limit;
        union ib_gid sgid, dgid;
    } ibgrh;
    struct {
        u8 unused[20];
        struct iphdr roce4grh;
    };
};

#define IB_GRH_FLOWLABEL_MASK 0xfffff
#define INIT_RDMA_OBJ_SIZE(core, own, member) .size_##core = sizeof(struct own)
#define ib_alloc_device(own, member) ((struct own*)kzalloc(sizeof(struct own), GFP_KERNEL))
#define ib_dealloc_device kfree
#define ib_device_set_netdev(device, interface, port) ((device)->netdev = (interface), 0)
#define ib_is_udata_cleared(udata, offset, size) (!memchr_inv((udata)->inbuf + (offset), 0, size))
#define ib_copy_to_udata(udata, from, size) ((size) ? memcpy((udata)->outbuf, from, size) : NULL, 0)
#define ib_virt_dma_to_ptr(address) ((void*)(uintptr_t)(address))
#define ib_mtu_enum_to_int(mtu) ((mtu) >= IB_MTU_256 && (mtu) <= IB_MTU_4096 ? 128 << (mtu) : -1)
#define rdma_ah_read_grh(attr) (&(attr)->grh)
#define rdma_read_gid_l2_fields(attr, vlan, mac) (*(vlan) = 0xffff, 0)
#define rdma_is_multicast_addr(address) (*(const u8*)(address) == 0xff)
#define rdma_user_mmap_get_offset(entry) ((u64)(entry)->start_pgoff << PAGE_SHIFT)
#define rdma_wr(request) container_of(request, const struct ib_rdma_wr, wr)
#define atomic_wr(request) container_of(request, const struct ib_atomic_wr, wr)
#define ud_wr(request) container_of(request, const struct ib_ud_wr, wr)
#define reg_wr(request) container_of(request, const struct ib_reg_wr, wr)

// The largest that fits into an interface's MTU beside RoCE's headers, or 0.
static inline enum ib_mtu iboe_get_mtu(int interface_mtu) {
    enum ib_mtu mtu = IB_MTU_4096;
    while (mtu && ib_mtu_enum_to_int(mtu) > interface_mtu - 96) {
        mtu--;
    }
    return mtu;
}
