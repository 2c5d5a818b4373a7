// SPDX-License-Identifier: GPL-2.0
// An entry of a program's send queue. What passes must stay within its slot and its QP's rights.
#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using fuzz::require;
    FuzzedDataProvider input(data, size);
    const strix_send_limits limits{
        .max_sge = input.ConsumeIntegralInRange(0U, 32U),
        .max_inline = input.ConsumeIntegralInRange(0U, 1024U),
        .service = input.PickValueInArray({STRIX_RC, STRIX_UC, STRIX_UD}),
        .kernel = false,
    };
    const auto wr = fuzz::take<strix_abi_send>(input);
    std::vector<strix_abi_sge> sges(limits.max_sge);
    for (strix_abi_sge& sge : sges) {
        sge = fuzz::take<strix_abi_sge>(input);
    }
    if (!strix_request_valid(&wr, &limits)) {
        return 0;
    }

    const auto kind = strix_request_kind(wr.opcode);
    const bool is_inline = (wr.flags & STRIX_SEND_INLINE) != 0;
    require(wr.opcode != STRIX_WR_REG_MR, "a program cannot register the kernel's pages");
    require(wr.num_sge <= limits.max_sge && wr.inline_length <= limits.max_inline,
            "an entry stays within its slot");
    require(is_inline ? wr.num_sge == 0 : wr.inline_length == 0, "data is inline or in SGEs");
    require(!kind.has_response || (limits.service == STRIX_RC && !is_inline),
            "a response comes only to an RC QP, and never into its queue");
    require(limits.service != STRIX_UD || kind.op == STRIX_OP_SEND, "a UD QP only sends");

    const u64 length = wr.inline_length + strix_sges_length(sges.data(), wr.num_sge);
    if (strix_request_length_valid(wr.opcode, limits.service, length)) {
        require(length <= (limits.service == STRIX_UD ? STRIX_MAX_DATAGRAM : STRIX_MAX_MESSAGE),
                "no message is over the limit");
        require(!kind.has_response || kind.op == STRIX_OP_READ || length == 8,
                "an atomic has room for just its word");
    }
    return 0;
}
