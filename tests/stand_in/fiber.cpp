#include "fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "common.h"

/* Pushes the registers that a call must keep, changes stacks, and pops those of the other side. */
extern "C" __attribute__((visibility("hidden"))) void stand_in_switch_stack(void **save, void *load);

#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
asm(R"(
    .pushsection .text
    .p2align 4
    .globl stand_in_switch_stack
    .hidden stand_in_switch_stack
stand_in_switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 1 };
asm(R"(
    .pushsection .text
    .p2align 4
    .globl stand_in_switch_stack
    .hidden stand_in_switch_stack
stand_in_switch_stack:
    stp x29, x30, [sp, -160]!
    stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]; stp x25, x26, [sp, 64]
    stp x27, x28, [sp, 80]
    stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]; ldp x25, x26, [sp, 64]
    ldp x27, x28, [sp, 80]
    ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
    ldp x29, x30, [sp], 160
    ret
    .popsection
)");
#else
#error "The CUDA stand-in runs on x86-64 and aarch64 only"
#endif

/* Null without AddressSanitizer. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace stand_in
{

constexpr size_t STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10;

static Fiber *leaving, *arriving;

/* This is also how the bounds of the host's stack become known. */
static void finish_switch(void *fake_stack)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_size);
}

static void start_fiber()
{
    finish_switch(nullptr);
    arriving->body();
}

Fiber *new_fiber(void (*body)())
{
    void *area = mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED || mprotect(area, GUARD_BYTES, PROT_NONE))
        misuse("no memory for the stack of a thread");
    /* Staggered, or the tops of all stacks would compete for the same cache sets. */
    static size_t count;
    char *stack = static_cast<char *>(area) + GUARD_BYTES, *top = stack + STACK_BYTES - count++ % 128 * 320;
    void **frame = reinterpret_cast<void **>(top) - FRAME_WORDS;
    frame[RETURN_WORD] = reinterpret_cast<void *>(start_fiber);
    return new Fiber{frame, stack, STACK_BYTES, body};
}

void switch_fiber(Fiber *from, Fiber *to)
{
    static void *fake_stack_leaving;
    leaving = from;
    arriving = to;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&fake_stack_leaving, to->stack, to->stack_size);
    void *fake_stack = fake_stack_leaving;
    stand_in_switch_stack(&from->stack_pointer, to->stack_pointer);
    finish_switch(fake_stack);
}

} // namespace stand_in
