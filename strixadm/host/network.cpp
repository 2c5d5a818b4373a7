// SPDX-License-Identifier: GPL-2.0
#include "host/network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netlink/netlink.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <new>

#include "base/error.h"
#include "base/files.h"

namespace strixadm {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <typename T>
Owned<T> own(T* object, void (*release)(T*)) {
    if (object == nullptr) {
        throw std::bad_alloc();
    }
    return {object, release};
}

void check(int result, const std::string& action) {
    if (result >= 0) {
        return;
    }
    const std::string cause = "cannot " + action + ": " + nl_geterror(result);
    if (result == -NLE_PERM || result == -NLE_NOACCESS) {
        throw Error(Exit::permission, cause, "run this with sudo, on the host itself");
    }
    throw Error(Exit::failure, cause, "check the interface with `ip address`, then try again");
}

template <typename T, typename Visit>
void for_each(nl_cache* filled, Visit visit) {
    const auto cache = own(filled, nl_cache_free);
    for (nl_object* object = nl_cache_get_first(cache.get()); object != nullptr;
         object = nl_cache_get_next(object)) {
        visit(reinterpret_cast<T*>(object));
    }
}

Cidr to_cidr(nl_addr* address) {
    uint32_t raw = 0;
    // A default route's destination has no bytes.
    if (nl_addr_get_len(address) == sizeof(raw)) {
        std::memcpy(&raw, nl_addr_get_binary_addr(address), sizeof(raw));
    }
    return {ntohl(raw), nl_addr_get_prefixlen(address)};
}

int index_of(const std::string& interface) {
    const unsigned index = ::if_nametoindex(interface.c_str());
    check(index == 0 ? -NLE_NODEV : 0, "find the interface " + interface);
    return static_cast<int>(index);
}

Owned<rtnl_addr> address_request(const std::string& interface, const Cidr& address) {
    const uint32_t raw = htonl(address.address);
    const auto local = own(nl_addr_build(AF_INET, &raw, sizeof(raw)), nl_addr_put);
    nl_addr_set_prefixlen(local.get(), static_cast<int>(address.prefix));
    auto request = own(rtnl_addr_alloc(), rtnl_addr_put);
    rtnl_addr_set_ifindex(request.get(), index_of(interface));
    check(rtnl_addr_set_local(request.get(), local.get()), "encode " + address.text());
    return request;
}

// A non-blocking socket that uses that interface and no other. On failure it is empty, with errno.
Fd socket_on(const std::string& interface, int type) {
    const int index = index_of(interface);
    Fd socket(::socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (socket &&
        ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &index, sizeof(index)) != 0) {
        return Fd();
    }
    return socket;
}

// True if the connection is made or under way.
bool connect_to(const Fd& socket, const Cidr& peer, uint16_t port) {
    const sockaddr_in to{AF_INET, htons(port), {htonl(peer.address)}, {}};
    return ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof(to)) == 0 ||
           errno == EINPROGRESS;
}

class Netlink final : public Network {
  public:
    Netlink() { check(nl_connect(socket_.get(), NETLINK_ROUTE), "open a netlink socket"); }

    NetworkState read() override {
        Interfaces interfaces = read_interfaces();
        read_addresses(interfaces);
        NetworkState state;
        state.routes = read_routes(interfaces);
        for (auto& entry : interfaces) {
            state.interfaces.push_back(std::move(entry.second));
        }
        return state;
    }

    void set_up(const std::string& interface, bool up) override {
        const auto change = own(rtnl_link_alloc(), rtnl_link_put);
        (up ? rtnl_link_set_flags : rtnl_link_unset_flags)(change.get(), IFF_UP);
        check(change_link(interface, change.get()), "set " + interface + (up ? " up" : " down"));
    }

    void set_mtu(const std::string& interface, unsigned mtu) override {
        const auto change = own(rtnl_link_alloc(), rtnl_link_put);
        rtnl_link_set_mtu(change.get(), mtu);
        check(change_link(interface, change.get()),
              "give " + interface + " the MTU " + std::to_string(mtu));
    }

    void add_address(const std::string& interface, const Cidr& address) override {
        const auto request = address_request(interface, address);
        check(rtnl_addr_add(socket_.get(), request.get(), NLM_F_REPLACE),
              "give " + interface + " the address " + address.text());
    }

    void remove_address(const std::string& interface, const Cidr& address) override {
        const auto request = address_request(interface, address);
        const int result = rtnl_addr_delete(socket_.get(), request.get(), 0);
        check(result == -NLE_NOADDR ? 0 : result, "take " + address.text() + " from " + interface);
    }

    void resolve(const std::string& interface, const Cidr& peer) override {
        constexpr uint16_t discard_port = 9;
        const Fd socket = socket_on(interface, SOCK_DGRAM);
        if (socket && connect_to(socket, peer, discard_port)) {
            ::send(socket.get(), "", 0, 0);
        }
    }

    Reply probe_tcp(const std::string& interface, const Cidr& peer, uint16_t port) override {
        constexpr int timeout_ms = 2500;
        // It is not bound to the interface: the reply to a macvlan may come in on its parent.
        const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
        const int on = 1;
        if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_DONTROUTE, &on, sizeof(on)) != 0 ||
            ::setsockopt(socket.get(), IPPROTO_IP, IP_RECVERR, &on, sizeof(on)) != 0) {
            const int error = errno;
            throw system_failure("make a socket on " + interface, error);
        }
        if (!connect_to(socket, peer, port)) {
            return Reply::rejected;
        }
        pollfd entry{socket.get(), POLLOUT, 0};
        if (::poll(&entry, 1, timeout_ms) <= 0) {
            return Reply::none;
        }
        // A firewall's ICMP message and a closed port's reset can give the same errno value.
        msghdr icmp{};
        return ::recvmsg(socket.get(), &icmp, MSG_ERRQUEUE) >= 0 ? Reply::rejected
                                                                 : Reply::answered;
    }

  private:
    using Interfaces = std::map<int, Interface>;

    int change_link(const std::string& interface, rtnl_link* change) {
        const auto link = own(rtnl_link_alloc(), rtnl_link_put);
        rtnl_link_set_ifindex(link.get(), index_of(interface));
        return rtnl_link_change(socket_.get(), link.get(), change, 0);
    }

    Interfaces read_interfaces() {
        Interfaces interfaces;
        std::map<int, int> masters;
        std::map<int, int> parents;
        nl_cache* cache = nullptr;
        check(rtnl_link_alloc_cache(socket_.get(), AF_UNSPEC, &cache), "list the interfaces");
        for_each<rtnl_link>(cache, [&](rtnl_link* link) {
            Interface& interface = interfaces[rtnl_link_get_ifindex(link)];
            const char* name = rtnl_link_get_name(link);
            interface.name = name != nullptr ? name : "";
            interface.up = (rtnl_link_get_flags(link) & IFF_UP) != 0;
            interface.running = (rtnl_link_get_flags(link) & IFF_RUNNING) != 0;
            const char* kind = rtnl_link_get_type(link);
            interface.kind = kind != nullptr ? kind : "";
            masters[rtnl_link_get_ifindex(link)] = rtnl_link_get_master(link);
            // An index in another namespace says nothing about the interfaces of this one.
            if (int32_t other = 0; rtnl_link_get_link_netnsid(link, &other) != 0) {
                parents[rtnl_link_get_ifindex(link)] = rtnl_link_get_link(link);
            }
        });
        for (auto& [index, interface] : interfaces) {
            // A VRF is a master too, but its members keep their addresses.
            const auto master = interfaces.find(masters[index]);
            interface.enslaved = master != interfaces.end() && master->second.kind != "vrf";
            interface.master = interface.enslaved ? master->second.name : "";
            const auto parent = interfaces.find(parents[index]);
            interface.parent = parent != interfaces.end() ? parent->second.name : "";
        }
        return interfaces;
    }

    void read_addresses(Interfaces& interfaces) {
        nl_cache* cache = nullptr;
        check(rtnl_addr_alloc_cache(socket_.get(), &cache), "list the addresses");
        for_each<rtnl_addr>(cache, [&](rtnl_addr* address) {
            Interface& interface = interfaces[rtnl_addr_get_ifindex(address)];
            nl_addr* local = rtnl_addr_get_local(address);
            const int family = rtnl_addr_get_family(address);
            if (family == AF_INET && local != nullptr) {
                interface.addresses.push_back(
                    {to_cidr(local).address,
                     static_cast<unsigned>(rtnl_addr_get_prefixlen(address))});
            } else if (family == AF_INET6 && rtnl_addr_get_scope(address) < RT_SCOPE_LINK) {
                interface.has_routable_ipv6 = true;
            }
        });
    }

    // From every table: VPNs keep their routes in tables of their own.
    std::vector<UsedSubnet> read_routes(const Interfaces& interfaces) {
        std::vector<UsedSubnet> routes;
        nl_cache* cache = nullptr;
        check(rtnl_route_alloc_cache(socket_.get(), AF_INET, 0, &cache), "list the routes");
        for_each<rtnl_route>(cache, [&](rtnl_route* route) {
            nl_addr* destination = rtnl_route_get_dst(route);
            if (destination == nullptr) {
                return;
            }
            rtnl_nexthop* hop = rtnl_route_nexthop_n(route, 0);
            const auto via = interfaces.find(hop != nullptr ? rtnl_route_nh_get_ifindex(hop) : 0);
            routes.push_back(
                {to_cidr(destination), via != interfaces.end() ? via->second.name : ""});
        });
        return routes;
    }

    Owned<nl_sock> socket_ = own(nl_socket_alloc(), nl_socket_free);
};

}  // namespace

const Interface* NetworkState::find(const std::string& name) const {
    for (const Interface& interface : interfaces) {
        if (!name.empty() && interface.name == name) {
            return &interface;
        }
    }
    return nullptr;
}

std::vector<UsedSubnet> NetworkState::used_apart_from(const std::string& name) const {
    std::vector<UsedSubnet> used;
    for (const Interface& interface : interfaces) {
        for (const Cidr& address : interface.addresses) {
            used.push_back({address.subnet(), interface.name});
        }
    }
    used.insert(used.end(), routes.begin(), routes.end());
    // Default routes, and the halves that VPNs split them into, cover every address.
    std::erase_if(used, [&](const UsedSubnet& entry) {
        return entry.subnet.prefix < 8 || (!name.empty() && entry.interface == name);
    });
    return used;
}

std::unique_ptr<Network> open_network() {
    return std::make_unique<Netlink>();
}

}  // namespace strixadm
