// SPDX-License-Identifier: GPL-2.0
#include "control/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "addressing/agreement.h"
#include "addressing/stack.h"
#include "base/files.h"
#include "base/text.h"
#include "control/checkpoint.h"
#include "control/down.h"
#include "control/mtu.h"
#include "control/pairing.h"
#include "control/reconcile.h"
#include "control/streams.h"
#include "host/access.h"
#include "host/machine.h"
#include "host/processes.h"
#include "host/thunderbolt_net.h"
#include "host/topology.h"

namespace strixadm {
namespace {

std::string describe(const std::vector<DeviceUser>& users) {
    std::vector<std::string> words;
    words.reserve(users.size());
    for (const DeviceUser& user : users) {
        words.push_back(fmt::format("{} (pid {}) on {}", user.command, user.pid, user.device));
    }
    return join(words, ", ");
}

void check_streams_are_free(const Host& host, const std::vector<StreamNode>& streams,
                            const char* fix) {
    if (std::any_of(streams.begin(), streams.end(),
                    [](const StreamNode& stream) { return stream.files > 0; })) {
        const std::string users = describe(find_stream_users(host.paths, streams));
        throw Error(Exit::busy, "a stream is in use" + (users.empty() ? "" : " by " + users), fix);
    }
}

void check_unload(Plan& plan, const Host& host, const Topology& topology, bool force) {
    if (!force) {
        check_streams_are_free(host, topology.streams,
                               "stop those programs, or add --force to end their streams");
    }
    const std::string users = describe(find_device_users(host.paths, topology.devices));
    if (!users.empty() && !force) {
        throw Error(Exit::busy, "the device is in use by " + users,
                    "stop those programs, or add --force to take the device from them");
    }
    if (!users.empty()) {
        plan.notes.push_back("taking the device from " + users);
    }
}

void check_address_is_free(const Host& host, const Topology& topology, const Cidr& address,
                           bool is_new) {
    const std::string own = topology.device() != nullptr ? topology.device()->netdev : "";
    const NetworkState network = host.network->read();
    const InterfaceStack stack(network, own);
    // A new address cannot have been left on a bridge by an earlier interface.
    const bool may_have_moved = !is_new || stack.on_upper(address);
    const auto used =
        stack.used_elsewhere({may_have_moved ? std::optional(address) : std::nullopt});
    if (const UsedSubnet* other = find_collision(address, used, AddressStatus::established)) {
        throw Error(Exit::configuration,
                    fmt::format("address clash: {} overlaps {}, which this host uses{}",
                                address.text(), other->subnet.text(),
                                other->interface.empty() ? "" : " on " + other->interface),
                    "give --address another subnet, or `auto`");
    }
}

void add_user(Plan& plan, Config& config, const std::string& user) {
    if (std::count(config.users.begin(), config.users.end(), user) > 0) {
        return;
    }
    if (!is_plain_user_name(user)) {
        plan.notes.push_back("cannot store the user name \"" + user +
                             "\"; add that user to the group rdma");
        return;
    }
    config.users.push_back(user);
    plan.notes.push_back(user +
                         " gets the device at once, and no limit on locked memory from the "
                         "next login");
}

void add_stream(Config& config, const StreamSetting& stream) {
    for (const StreamSetting& other : config.streams) {
        if (other == stream) {
            return;
        }
        if (other.name == stream.name) {
            throw Error(
                Exit::usage, "the stream " + stream.name + " exists, with the other protocol",
                "choose another name, or run `sudo strixadm stream remove " + stream.name + '`');
        }
    }
    if (config.streams.size() == max_streams) {
        throw Error(Exit::usage,
                    fmt::format("this host has {} streams, which is the most", max_streams),
                    "remove one with `sudo strixadm stream remove NAME`");
    }
    config.streams.push_back(stream);
}

template <typename Value>
Value read_option(const char* name, const std::string& text, Value (*parse)(std::string_view)) {
    try {
        return parse(text);
    } catch (const std::invalid_argument& expected) {
        throw Error(Exit::usage, fmt::format("bad {} \"{}\"", name, text),
                    fmt::format("give {}", expected.what()));
    }
}

Config requested_config(Plan& plan, const Host& host, const Topology& topology,
                        const UpRequest& request) {
    Config config = load_config(host.paths);
    const auto stored_address = config.address;
    config.enabled = true;
    if (request.address) {
        config.address = read_option("--address", *request.address, parse_address_setting);
    }
    if (request.zero_copy) {
        config.zero_copy = read_option("--zero-copy", *request.zero_copy, parse_zero_copy_setting);
    }
    if (request.new_stream) {
        add_stream(config, *request.new_stream);
    }
    if (request.lanes) {
        config.lanes = read_option("--lanes", *request.lanes, parse_lanes_setting);
    }
    if (request.mtu) {
        config.mtu = read_option("--mtu", *request.mtu, parse_mtu_setting);
    }
    if (request.outage) {
        config.outage = read_option("--outage", *request.outage, parse_outage_setting);
    }
    if (config.address) {
        check_address_is_free(host, topology, *config.address, config.address != stored_address);
    }
    if (request.new_host_id) {
        config.host_id = random_host_id();
    } else if (config.host_id.empty()) {
        config.host_id = topology.up() && !request.reload ? topology.host_id : random_host_id();
    }
    if (request.user) {
        add_user(plan, config, *request.user);
    }
    for (const auto& user : config.users) {
        if (!user_exists(user)) {
            plan.notes.push_back(host.paths.config() + " names the unknown user " + user);
        }
    }
    return config;
}

// A link keeps the rings that it has, so a change of lanes needs a restart.
bool lanes_need_restart(const Host& host, const Topology& topology, unsigned lanes) {
    if (topology.max_lanes == lanes) {
        return std::ranges::any_of(topology.links,
                                   [&](const Link& link) { return link.rings > lanes; });
    }
    // A link may take its rings between this look and the change, unless the module starts anew.
    return topology.holds_rings() ||
           (topology.up() && find_device_users(host.paths, topology.devices).empty());
}

void plan_restart(Plan& plan, const Host& host, const Topology& topology, const Config& config,
                  const UpRequest& request) {
    const unsigned lanes = config.rdma_lanes(topology.spare_rings);
    const bool other_id = topology.up() && topology.host_id != config.host_id;
    const bool other_lanes = lanes_need_restart(host, topology, lanes);
    const std::string kernel = running_kernel(host.paths);
    const auto installed = host.modules->installed(our_module, kernel);
    if (!request.reload && !other_id && !other_lanes) {
        if (!topology.can_pair) {
            const Finding finding = module_cannot_pair();
            plan.notes.push_back(finding.cause + "; " + finding.fix);
        }
        if (installed && installed->version != topology.module_version) {
            plan.notes.push_back(
                fmt::format("module {} is running; `sudo strixadm reload` starts the installed {}",
                            topology.module_version, installed->version));
        }
        return;
    }
    // Without a file to load, unloading the running module could not be undone.
    if (!installed) {
        throw missing_module(our_module, kernel);
    }
    check_unload(plan, host, topology, request.force);
    if (other_lanes) {
        plan.notes.push_back(
            fmt::format("the link restarts, for RDMA to have {} of its 2 lanes", lanes));
    }
    plan.add("unload strix_rdma, after strix_stream if that is loaded",
             [&host] { unload_modules(host); });
    plan.add("load strix_rdma", [&host] { host.modules->load(our_module); });
}

void plan_thunderbolt_net(Plan& plan, const Host& host, const Topology& topology,
                          const Config& config) {
    const bool blocked = thunderbolt_net::blocked(host.paths);
    if (const auto reason = thunderbolt_net::reason_to_keep(host, config)) {
        if (!topology.spare_rings) {
            plan.notes.push_back("thunderbolt-net is left alone, because " + *reason +
                                 "; while its interface is up, strix-rdma has one lane of two");
        }
        if (blocked) {
            plan.add("let thunderbolt-net load again", [&host] { thunderbolt_net::restore(host); });
        }
        return;
    }
    if (thunderbolt_net::loaded(host.paths)) {
        plan.notes.emplace_back(
            "thunderbolt-net has no address and would hold half the rings, so it is off until "
            "`strixadm down`");
        plan.add("unload thunderbolt-net", [&host] { thunderbolt_net::release_rings(host); });
    }
}

void plan_pairing(Plan& plan, const Host& host, const Topology& topology) {
    const PairedHosts list = load_paired_hosts(host.paths);
    std::vector<std::string> names;
    for (const PairedHost& peer : find_new_hosts(topology, list)) {
        names.push_back(describe(peer));
    }
    std::string description = "pair with the hosts on the cables";
    if (!names.empty()) {
        description += ": " + join(names, ", ");
    } else if (list.hosts.empty()) {
        description += ", or else with the first to come";
    }
    if (std::any_of(topology.links.begin(), topology.links.end(),
                    [](const Link& link) { return link.peer_host_id.empty(); })) {
        description += ", and with the first to come on each cable that is plugged in now";
    }
    plan.add(description, [&host] { accept_attached_hosts(host.paths); });
}

void persist(const Paths& paths, const Config& config, bool spare_rings) {
    replace_files(
        {config_file(paths, config),
         limits_file(paths, config.users),
         {paths.load_at_boot(),
          "# Written by `strixadm up` and removed by `strixadm down`.\nstrix_rdma\n"},
         {paths.spare_rings_flag(), spare_rings ? std::optional<std::string>("") : std::nullopt},
         {paths.down_flag(), std::nullopt},
         {paths.down_flag_until_reboot(), std::nullopt}});
}

// `address` is as sshd writes it: IPv4, perhaps mapped into IPv6, or IPv6 with any scope.
bool is_within(const Cidr& subnet, const std::string& address) {
    const auto ipv4 = Cidr::parse(address.substr(address.rfind(':') + 1) + "/32");
    return ipv4 && subnet.contains(*ipv4);
}

bool crosses_cable(const NetworkState& network, const Health& all, const DeviceHealth& health,
                   const std::string& address) {
    const InterfaceStack stack(network, health.device.netdev);
    // A bridge has other ports, so only the other hosts are known to be behind this one.
    if (stack.enslaved()) {
        return std::any_of(all.members().begin(), all.members().end(), [&](const Member& member) {
            const auto theirs = member.is_self() ? std::nullopt : address_of(member, all);
            return theirs && is_within({theirs->address, 32}, address);
        });
    }
    const auto own = stack.addresses();
    return address.ends_with('%' + health.device.netdev) ||
           std::any_of(own.begin(), own.end(), [&](const PlacedAddress& placed) {
               return is_within(placed.address, address);
           });
}

void warn_about_ssh(Plan& plan, const Host& host, const Topology& topology) {
    const NetworkState network = host.network->read();
    const Health health = assess(topology, network);
    for (const auto& address : ssh_addresses(host.paths)) {
        if (health.device && crosses_cable(network, health, *health.device, address)) {
            plan.warnings.push_back("this SSH connection runs over " +
                                    health.device->device.netdev +
                                    " and will hang; `strixadm up` will need another way in");
            return;
        }
    }
}

void store_access(const Paths& paths, const Config& config) {
    replace_files({config_file(paths, config),
                   limits_file(paths, config.enabled ? config.users : std::vector<std::string>())});
    for (const Device& device : read_topology(paths).devices) {
        if (!device.uverbs.empty()) {
            grant_node(device_node(paths, device), config.users);
        }
    }
    grant_streams(paths, config.users);
}

// Holds back the signals with which a terminal or a lost connection would end the program.
class SignalBlocker {
  public:
    SignalBlocker() {
        sigset_t signals;
        ::sigemptyset(&signals);
        for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
            ::sigaddset(&signals, number);
        }
        ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
    }
    SignalBlocker(const SignalBlocker&) = delete;
    SignalBlocker& operator=(const SignalBlocker&) = delete;
    ~SignalBlocker() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  private:
    sigset_t before_{};
};

Plan undoable_plan(const Host& host) {
    Plan plan;
    plan.undo = [checkpoint = Checkpoint(host)] { checkpoint.restore(); };
    return plan;
}

}  // namespace

void Plan::add(std::string description, std::function<void()> action) {
    steps.push_back({std::move(description), std::move(action)});
}

void Plan::run() const {
    const SignalBlocker signal_blocker;
    try {
        for (const Step& step : steps) {
            step.action();
        }
    } catch (...) {
        if (undo) {
            undo();
        }
        throw;
    }
}

Plan plan_up(const Host& host, const UpRequest& request) {
    Plan plan = undoable_plan(host);
    const Topology topology = read_topology(host.paths);
    const Config config = requested_config(plan, host, topology, request);
    // A module that crashes the kernel must not have been made to load at every boot.
    if (!topology.module_loaded) {
        plan.add("load strix_rdma", [&host] { host.modules->load(our_module); });
    }
    // The files come before anything that disturbs a running link: they are the likeliest to fail.
    plan.add("store the configuration in " + host.paths.config() + " and apply it at every boot",
             [&host, config, spare = topology.spare_rings] { persist(host.paths, config, spare); });
    if (request.accepts_hosts()) {
        plan.add("keep a key for this host id in " + host.paths.private_key(),
                 [&host, config] { prepare_pairing(host.paths, config.host_id); });
    }
    if (!thunderbolt_net::blocked(host.paths) && !thunderbolt_net::reason_to_keep(host, config)) {
        plan.add(
            "keep thunderbolt-net from loading by itself, in " + host.paths.thunderbolt_net_block(),
            [&host] { thunderbolt_net::block(host); });
    }
    if (topology.module_loaded) {
        plan_restart(plan, host, topology, config, request);
    }
    plan.add("set the zero-copy mode: " + config.zero_copy,
             [&host, config] { set_zero_copy(host.paths, config.zero_copy); });
    plan.add(fmt::format("let an outage last up to {} s", config.outage),
             [&host, config] { set_outage(host.paths, config.outage); });
    const unsigned lanes = config.rdma_lanes(topology.spare_rings);
    plan.add(fmt::format("take up to {} of each port's ring pairs", lanes),
             [&host, lanes] { set_lanes(host.paths, lanes); });
    plan_thunderbolt_net(plan, host, topology, config);
    if (request.mtu) {
        plan.add("set the MTU: " + (config.mtu ? std::to_string(*config.mtu) : "the default"),
                 [&host, config] { reset_mtus(host, config.mtu); });
    }
    const std::string address = config.address ? config.address->text() : "one agreed with it";
    plan.add("offer the device to the peer, and give the interface an address: " + address,
             [&host, config, forget_cables = request.accepts_hosts()] {
                 if (forget_cables) {
                     remove_file(host.paths.known_cables());
                 }
                 prepare_interfaces_again(host.paths);
                 remove_file(host.paths.address_change());
                 reconcile(host, config);
             });
    if (request.accepts_hosts()) {
        plan_pairing(plan, host, topology);
    }
    if (!request.force) {
        check_streams_are_free(host, unwanted_streams(topology.streams, config),
                               "it is no longer configured: stop those programs, or add --force");
    }
    if (!config.streams.empty() || !topology.streams.empty()) {
        plan.add("set up the configured streams", [&host, config] {
            match_streams(host, config);
            grant_streams(host.paths, config.users);
        });
    }
    return plan;
}

Plan plan_down(const Host& host, bool force) {
    Plan plan;
    const Topology topology = read_topology(host.paths);
    check_unload(plan, host, topology, force);
    attempt([&] { warn_about_ssh(plan, host, topology); });
    plan.add("go down, now and at later boots", [&host, force] { go_down(host, force); });
    return plan;
}

Plan plan_stream_add(const Host& host, const StreamSetting& stream, bool force) {
    Config config = load_config(host.paths);
    add_stream(config, stream);
    if (!config.enabled || !read_topology(host.paths).up()) {
        Plan plan;
        plan.notes.emplace_back("strix-rdma is down, so the stream waits for `sudo strixadm up`");
        plan.add("store the stream", [&host, config] { store_config(host.paths, config); });
        return plan;
    }
    UpRequest request;
    request.force = force;
    request.new_stream = stream;
    Plan plan = plan_up(host, request);
    // First, so that a stream which this kernel refuses does not restart the link.
    plan.steps.insert(plan.steps.begin(),
                      {"add the stream", [&host, stream] { create_stream(host, stream); }});
    return plan;
}

Plan plan_stream_remove(const Host& host, const std::string& name, bool force) {
    Plan plan = undoable_plan(host);
    Config config = load_config(host.paths);
    const auto is_it = [&](const auto& stream) {
        return stream.name == (stream.upstream ? name : lower_case(name));
    };
    auto nodes = read_streams(host.paths);
    std::erase_if(nodes, std::not_fn(is_it));
    if (std::erase_if(config.streams, is_it) == 0 && nodes.empty()) {
        throw Error(Exit::usage, "no stream is called \"" + name + '"',
                    "see `strixadm stream list`");
    }
    if (!force) {
        check_streams_are_free(host, nodes, "stop those programs, or add --force to end it");
    }
    plan.add("forget the stream", [&host, config] { store_config(host.paths, config); });
    const Topology topology = read_topology(host.paths);
    for (const StreamNode& node : nodes) {
        plan.add("end the stream", [&host, node] { destroy_stream(host.paths, node.name); });
        if (config.rdma_lanes(topology.spare_rings) > topology.max_lanes) {
            plan.notes.emplace_back(
                "`sudo strixadm up` restarts the link with both lanes for RDMA");
        }
    }
    return plan;
}

Plan plan_grant(const Host& host, const std::string& user) {
    require_user(user);
    if (!is_plain_user_name(user)) {
        throw Error(Exit::usage, "cannot store the user name \"" + user + '"',
                    "add that user to the group rdma instead");
    }
    Plan plan = undoable_plan(host);
    Config config = load_config(host.paths);
    if (!is_one_of(user, config.users)) {
        config.users.push_back(user);
    }
    plan.notes.push_back(
        user +
        (config.enabled ? " can use the device now" : " can use the device after `strixadm up`") +
        ", and has no limit on locked memory from the next login");
    plan.add("grant access", [&host, config] { store_access(host.paths, config); });
    return plan;
}

Plan plan_revoke(const Host& host, const std::string& user) {
    Plan plan = undoable_plan(host);
    Config config = load_config(host.paths);
    // An account that has been deleted must still be able to leave the list.
    if (std::erase(config.users, user) > 0) {
        plan.notes.push_back(user + "'s grant is gone; running programs keep what they have open");
        plan.add("revoke access", [&host, config] { store_access(host.paths, config); });
    } else {
        require_user(user);
        plan.notes.push_back(user + " has no grant");
    }
    if (is_in_rdma_group(user)) {
        plan.notes.push_back(fmt::format(
            "{} still has access through the group rdma; `sudo gpasswd -d {} rdma` ends that", user,
            shell_quote(user)));
    }
    return plan;
}

}  // namespace strixadm
