// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "doctor/doctor.h"

namespace strixadm {

// What every check may look at.
struct Patient {
    const Host& host;
    const Caller& caller;
    const VerbsLibrary& library;
    NetworkState network;
    Health health;
};

// In kernel.cpp: whether the module can be loaded, now and after the next boot.
void check_dkms(const Patient& patient, Check& check);
void check_secure_boot(const Patient& patient, Check& check);

// In link.cpp: from the controller to a TCP connection.
void check_module(const Patient& patient, Check& check);
void check_controller(const Patient& patient, Check& check);
void check_cable(const Patient& patient, Check& check);
void check_peer(const Patient& patient, Check& check);
void check_versions(const Patient& patient, Check& check);
void check_rings(const Patient& patient, Check& check);
void check_addresses(const Patient& patient, Check& check);
void check_network_manager(const Patient& patient, Check& check);
void check_firewall(const Patient& patient, Check& check);

// In streams.cpp.
void check_streams(const Patient& patient, Check& check);

// In program.cpp: what a verbs program needs besides.
void check_provider(const Patient& patient, Check& check);
void check_access(const Patient& patient, Check& check);
void check_memlock(const Patient& patient, Check& check);
void check_zero_copy(const Patient& patient, Check& check);

}  // namespace strixadm
