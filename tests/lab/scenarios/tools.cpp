// SPDX-License-Identifier: GPL-2.0
#include "scenarios/tools.h"

#include "harness/json.h"
#include "harness/process.h"

namespace lab {

std::string findings(const Host& host, const std::string& prefix) {
    const Result result = host.run(prefix + " strixadm doctor --json");
    EXPECT_EQ(result.status, json_value(result.out, "/healthy") == "true" ? 0 : 9);
    std::string ids;
    const std::string all = json_value(result.out, "/findings");
    std::string finding = "[";
    for (int index = 0; !all.ends_with(finding + "]"); ++index) {
        finding = json_value(all, "/" + std::to_string(index));
        if (json_value(finding, "/check") != "dkms" ||
            json_value(finding, "/verdict") != "warning") {
            ids += json_value(finding, "/id") + " ";
        }
    }
    return trim(ids);
}

std::string prepare_for_guests(const std::string& script, const std::string& argument) {
    return output_of({"/src/tests/packaging/" + script, argument});
}

}  // namespace lab
