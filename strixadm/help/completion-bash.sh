# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# bash completion for strixadm.

_strixadm_devices() {
    local path
    for path in /sys/devices/platform/strix_rdma/strix_nhi.*/infiniband/*; do
        # compgen would expand whatever else a name holds.
        [[ ${path##*/} == *[^[:alnum:]_.-]* ]] || echo "${path##*/}"
    done
}

_strixadm() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words=
    # bash makes three words of --option=value.
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    COMPREPLY=()

    case $previous in
    --zero-copy) words='send direct off' ;;
    --address) words=auto ;;
    --device) words=$(_strixadm_devices) ;;
    --port | --sizes | --duration | --interval | --count) return ;;
    --output)
        compopt -o default 2>/dev/null
        return
        ;;
    grant | revoke | list)
        if [[ $current != -* ]]; then
            mapfile -t COMPREPLY < <(compgen -u -- "$current")
            return
        fi
        ;;&
    *)
        case $COMP_CWORD:${COMP_WORDS[1]}:${COMP_WORDS[2]-} in
        1:*)
            words='up down reload status selftest bench monitor access doctor env report apply
                --version'
            ;;
        *:up:* | *:reload:*) words='--wait --address --zero-copy --dry-run --new-host-id --force' ;;
        *:down:*) words=--force ;;
        *:status:* | *:doctor:*) words=--json ;;
        *:selftest:*) words='--json --device --wait --port --loopback --gpu' ;;
        *:bench:*) words='--json --device --wait --port --sizes --duration' ;;
        *:monitor:*) words='--json --interval --count' ;;
        2:access:*) words='grant revoke list' ;;
        *:access:list) words=--json ;;
        *:env:*) words='rccl ucx llama.cpp ds4 podman docker --json --device' ;;
        *:report:*) words=--output ;;
        esac
        words+=' --help'
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -F _strixadm strixadm
