// SPDX-License-Identifier: GPL-2.0
#include "scenarios/verbs_program.h"

namespace lab {
namespace {

std::string command(const Host& first, const std::string& filter, const std::string& program) {
    return "VERBS_SERVER=" + quote(strix_address(first)) +
           " bash -c 'rm -f /tmp/stop; exec \"$@\"' - " + program +
           " --gtest_filter=" + quote(filter);
}

}  // namespace

VerbsProgram::VerbsProgram(const Host& first, const Host& second, const std::string& filter,
                           const std::string& program)
    : first_host_(first),
      second_host_(second),
      first_(first.start("VERBS_FIRST=1 " + command(first, filter, program))),
      second_(second.start(command(first, filter, program))) {}

testing::AssertionResult VerbsProgram::says(const std::string& text, Duration timeout) {
    if (first_.wait_for_output(text, timeout) && second_.wait_for_output(text, timeout)) {
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "no '" << text << "':\n"
           << Pair{.a = first_.so_far(), .b = second_.so_far()}.describe();
}

testing::AssertionResult VerbsProgram::passes(Duration timeout) {
    const Result first = first_.wait(timeout);
    const Pair pair{.a = first, .b = second_.wait(first.ok() ? 60s : 5s)};
    return pair.ok() ? printed(pair.a, "[       OK ]") : succeeded(pair);
}

testing::AssertionResult VerbsProgram::stops() {
    run_on_both(first_host_, second_host_, "touch /tmp/stop").checked();
    return passes();
}

}  // namespace lab
