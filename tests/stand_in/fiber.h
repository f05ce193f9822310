/* Stacks that take turns on one host thread, with no system call in a switch. */
#pragma once

#include <cstddef>

namespace stand_in
{

/* A zeroed one stands for the host thread's own stack. */
struct Fiber {
    void *stack_pointer;
    const void *stack;
    size_t stack_size;
    void (*body)();
};

/* The body must never return. Fibers last as long as the process. */
Fiber *new_fiber(void (*body)());
void switch_fiber(Fiber *from, Fiber *to);

} // namespace stand_in
