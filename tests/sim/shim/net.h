// SPDX-License-Identifier: GPL-2.0
// Network interfaces and their packets. kernel/net.cpp has the model.
#pragma once

#include "shim/deferred.h"
#include "shim/device.h"
#include "shim/sync.h"

SIM_C_BEGIN

#define ETH_HLEN 14
#define VLAN_HLEN 4
#define IFF_LIVE_ADDR_CHANGE 0x1U
#define IFF_UNICAST_FLT 0x2U
#define IFF_TX_SKB_SHARING 0x4U
#define NET_NAME_PREDICTABLE 2
#define NETDEV_PCPU_STAT_TSTATS 2
#define NETIF_F_SG 0x1U
#define NETIF_F_HIGHDMA 0x2U
#define NETIF_F_HW_CSUM 0x4U
#define NETIF_F_RXCSUM 0x8U
#define NETIF_F_TSO 0x10U
#define NETIF_F_TSO6 0x20U
#define NETIF_F_TSO_ECN 0x40U
#define NET_SKB_PAD 64
#define NET_IP_ALIGN 0
#define PAGE_ALLOC_COSTLY_ORDER 3
#define SPEED_UNKNOWN (-1)
#define DUPLEX_FULL 1
#define DUPLEX_UNKNOWN 0xff
#define PORT_OTHER 0xff

struct net_device;

// Without an IP stack, offloads are only carried along.
struct virtio_net_hdr {
    u8 bytes[10];
};

// Its bytes are contiguous, whatever @data_len says.
struct sk_buff {
    struct sk_buff* next;
    struct net_device* dev;
    u8* data;
    unsigned len;
    unsigned data_len;
    __be16 protocol;
    u16 queue_mapping;
    bool gso;
    struct virtio_net_hdr offloads;
    __attribute__((aligned(8))) char cb[48];
};

struct sk_buff_head {
    spinlock_t lock;
    struct sk_buff* first;
    struct sk_buff* last;
    u32 qlen;
};

struct rtnl_link_stats64 {
    u64 rx_packets;
    u64 tx_packets;
    u64 rx_bytes;
    u64 tx_bytes;
    u64 rx_dropped;
    u64 tx_dropped;
};

typedef enum { NETDEV_TX_OK } netdev_tx_t;

struct net_device_ops {
    int (*ndo_open)(struct net_device*);
    int (*ndo_stop)(struct net_device*);
    int (*ndo_set_mac_address)(struct net_device*, void*);
    int (*ndo_validate_addr)(struct net_device*);
    u16 (*ndo_select_queue)(struct net_device*, struct sk_buff*, struct net_device*);
    netdev_tx_t (*ndo_start_xmit)(struct sk_buff*, struct net_device*);
    void (*ndo_get_stats64)(struct net_device*, struct rtnl_link_stats64*);
};

struct ethtool_drvinfo {
    char driver[32];
    char bus_info[32];
};

struct ethtool_link_ksettings {
    struct {
        u32 speed;
        u8 duplex;
        u8 port;
    } base;
};

struct ethtool_ops {
    void (*get_drvinfo)(struct net_device*, struct ethtool_drvinfo*);
    u32 (*get_link)(struct net_device*);
    void* get_ts_info;
    int (*get_link_ksettings)(struct net_device*, struct ethtool_link_ksettings*);
};

#define SIM_TX_QUEUES 8

struct netdev_queue {
    struct net_device* dev;
    s64 queued_bytes;
    bool stopped;
};

struct net_device {
    struct device dev;
    const struct net_device_ops* netdev_ops;
    const struct ethtool_ops* ethtool_ops;
    u8 dev_addr[ETH_ALEN];
    unsigned mtu;
    unsigned max_mtu;
    unsigned features;
    unsigned hw_features;
    unsigned vlan_features;
    unsigned priv_flags;
    int pcpu_stat_type;

    struct rtnl_link_stats64 counts;
    bool running;
    bool carrier;
    struct netdev_queue queues[SIM_TX_QUEUES];
};

struct net_device* alloc_netdev_dummy(size_t private_size);
void free_netdev(struct net_device* netdev);
int register_netdev(struct net_device* netdev);
void unregister_netdev(struct net_device* netdev);
void netif_tx_wake_queue(struct netdev_queue* queue);
void napi_gro_receive(struct napi_struct* napi, struct sk_buff* skb);

struct sk_buff* alloc_skb_with_frags(unsigned long linear, unsigned long paged, int order,
                                     int* error, gfp_t flags);
struct sk_buff* skb_clone(struct sk_buff* skb, gfp_t flags);
void dev_kfree_skb_any(struct sk_buff* skb);
void skb_queue_tail(struct sk_buff_head* queue, struct sk_buff* skb);
void skb_queue_head(struct sk_buff_head* queue, struct sk_buff* skb);
struct sk_buff* skb_dequeue(struct sk_buff_head* queue);

SIM_C_END
