// SPDX-License-Identifier: GPL-2.0
#include "engine/fiber.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <vector>

#include "engine/timeline.h"

// swapcontext() makes a system call, and under ASan also clears the whole stack's shadow. A test
// switches millions of times, so this saves only what the x86-64 calling convention requires.
extern "C" void sim_switch_stacks(void** save, void* load);
asm(R"(
    .pushsection .text
    .type sim_switch_stacks, @function
sim_switch_stacks:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");

namespace sim {
namespace {

constexpr size_t kStackSize = 256 << 10;
constexpr size_t kGuardSize = 4096;
constexpr size_t kSavedRegisters = 6;

std::vector<void*> spare_stacks;
Fiber* entering = nullptr;

void* take_stack() {
    if (!spare_stacks.empty()) {
        void* stack = spare_stacks.back();
        spare_stacks.pop_back();
        return stack;
    }
    void* memory = mmap(nullptr, kGuardSize + kStackSize, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, kGuardSize, PROT_NONE) != 0) {
        fail("no memory for another stack");
    }
    return static_cast<char*>(memory) + kGuardSize;
}

}  // namespace

Fiber::Fiber() {
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack_, &size_);
    pthread_attr_destroy(&attributes);
}

Fiber::Fiber(void (*entry)()) : entry_(entry), stack_(take_stack()), size_(kStackSize) {
    // From the top: a null return address for start(), start() itself, and zeroed registers.
    void** top = reinterpret_cast<void**>(static_cast<char*>(stack_) + size_);
    *--top = nullptr;
    *--top = reinterpret_cast<void*>(&start);
    for (size_t i = 0; i < kSavedRegisters; ++i) {
        *--top = nullptr;
    }
    stack_pointer_ = top;
}

Fiber::~Fiber() {
    if (entry_ != nullptr) {
        ASAN_UNPOISON_MEMORY_REGION(stack_, size_);
        spare_stacks.push_back(stack_);
    }
}

void Fiber::start() {
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
    entering->entry_();
}

void Fiber::switch_to(Fiber& next) {
    if (&next == this) {
        return;
    }
    entering = &next;
    __sanitizer_start_switch_fiber(nullptr, next.stack_, next.size_);
    sim_switch_stacks(&stack_pointer_, next.stack_pointer_);
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

}  // namespace sim
