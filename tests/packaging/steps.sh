# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# A check is a series of steps, each a function that builds on those before it.

fail() {
    echo "$*" >&2
    exit 1
}

# Runs the named functions in order, and stops with the output of the first that fails.
run_steps() {
    local step log
    log=$(mktemp)
    for step; do
        # In the background, because a function that is being tested would ignore `set -e`.
        "$step" >"$log" 2>&1 </dev/null &
        if ! wait $!; then
            tail -n 60 "$log"
            rm "$log"
            fail "  FAILED: ${step//_/ }"
        fi
        echo "  ok: ${step//_/ }"
    done
    rm "$log"
}

# prints TEXT COMMAND...: the command succeeds, and writes that text.
prints() {
    local output
    output=$("${@:2}" 2>&1) || fail "$output"$'\n'"this failed: ${*:2}"
    [[ $output == *"$1"* ]] || fail "$output"$'\n'"'$1' is not in the output of: ${*:2}"
}

# fails_with TEXT COMMAND...: the command fails, and writes that text.
fails_with() {
    local output
    ! output=$("${@:2}" 2>&1) || fail "$output"$'\n'"this should have failed: ${*:2}"
    [[ $output == *"$1"* ]] || fail "$output"$'\n'"'$1' is not in the output of: ${*:2}"
}

# is_silent COMMAND...: the command succeeds, and writes nothing.
is_silent() {
    local output
    output=$("$@" 2>&1) || fail "$output"$'\n'"this failed: $*"
    [[ -z $output ]] || fail "$output"$'\n'"this should have written nothing: $*"
}
