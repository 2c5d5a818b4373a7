// SPDX-License-Identifier: GPL-2.0
// `selftest --gpu`, all but its HIP code: clients/gpu_stand_in.cpp takes that place.
#include "harness/json.h"
#include "scenarios/tools.h"

namespace lab {
namespace {

TEST_F(Tools, LongTheGpuCheckVerifiesBothKindsOfMemoryAndSeesStaleBytes) {
    const std::string command = "strixadm selftest --gpu";
    EXPECT_TRUE(failed_with(a().run(command), "install strixadm-gpu"));
    run_on_both(a(), b(),
                "install -D /lab/bin/gpu-stand-in.so /usr/lib/x86_64-linux-gnu/strixadm/gpu.so")
        .checked();

    Job text = b().start(command);
    const std::string json = a().output(command + " --json", 300s);
    EXPECT_TRUE(printed(text.wait(), "186 messages, in hipMalloc memory"));
    EXPECT_EQ(json_value(json, "/gpu/name"), "stand-in");
    EXPECT_EQ(json_value(json, "/gpu/host_memory"), json_value(json, "/verified"));
    EXPECT_EQ(json_value(json, "/gpu/device_memory"), json_value(json, "/verified"));

    EXPECT_TRUE(failed_with(a().run("STAND_IN_STALE=1 " + command + " --loopback", 300s),
                            "hipHostRegister memory passed, but in hipMalloc memory: a send of "
                            "1048576 bytes arrived with byte"));
}

}  // namespace
}  // namespace lab
