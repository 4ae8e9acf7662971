// Runs a grid on one host thread. Where a kernel synchronises, each of a block's threads is a fiber.
//
// Warps run last first, and each as far as it can before the next starts, so that a missing barrier shows.
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <vector>

typedef unsigned long long Bits;
struct Three { unsigned x, y, z; };
struct Place { Three thread, block, threads, blocks; char *dynamic; };
extern "C" { __thread Place place; }

namespace {
const size_t STACK = 1 << 20, DYNAMIC = 256 << 10, GUARD = 64 << 10;
const Bits UNDEFINED = 0x7ff4dead7fa0deadULL;

enum State { READY, AT_BARRIER, AT_SHUFFLE, EXITED };
struct Fiber { jmp_buf resume; char *stack; State state; int line, from; unsigned mask; Bits offered, taken; };

struct Machine {
    void (*kernel)(void **);
    void **arguments;
    std::vector<Fiber> fibers = std::vector<Fiber>(1024);
    unsigned started = 0, running = 0;
    jmp_buf scheduler;
    sigjmp_buf escape;
    const char *volatile problem;
    char *dynamic = (char *)mmap(0, DYNAMIC + GUARD, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    Machine() { mprotect(dynamic + DYNAMIC, GUARD, PROT_NONE); }
    ~Machine()
    {
        munmap(dynamic, DYNAMIC + GUARD);
        for (Fiber &fiber : fibers) if (fiber.stack) munmap(fiber.stack, STACK);
    }
};
__thread Machine *machine;
struct sigaction previous[NSIG];

[[noreturn]] void fail(const char *problem)
{
    machine->problem = problem;
    machine->started = 0;
    siglongjmp(machine->escape, 1);
}

void on_signal(int number, siginfo_t *, void *)
{
    if (machine) fail(number == SIGSEGV || number == SIGBUS ? "illegal address" : "a kernel did what C++ leaves undefined");
    sigaction(number, &previous[number], 0);
    raise(number);
}

void catch_signals()
{
    struct sigaction ours = {}, found;
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, 0, &found);
    if (found.sa_sigaction != on_signal)
        for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE}) sigaction(number, &ours, &previous[number]);
}

__attribute__((noinline)) void pause_as(State state)
{
    Fiber &fiber = machine->fibers[machine->running];
    fiber.state = state;
    if (!_setjmp(fiber.resume)) _longjmp(machine->scheduler, 1);
}

void fiber_main()
{
    for (;;) {
        pause_as(EXITED);
        machine->kernel(machine->arguments);
    }
}

__attribute__((noinline)) void start_fiber()
{
    Fiber &fiber = machine->fibers[machine->running = machine->started++];
    if (!fiber.stack)
        fiber.stack = (char *)mmap(0, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fiber.stack, 0, STACK};
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(machine->scheduler)) setcontext(&context);
}

void become(unsigned rank)
{
    const Three size = place.threads;
    place.thread = {rank % size.x, rank / size.x % size.y, rank / (size.x * size.y)};
    machine->running = rank;
}

__attribute__((noinline)) void resume(unsigned rank)
{
    become(rank);
    if (!_setjmp(machine->scheduler)) _longjmp(machine->fibers[rank].resume, 1);
}

// Whether any lane was at a shuffle. Every lane that a mask names must be at one with that mask.
bool finish_shuffles(Fiber *warp, unsigned lanes)
{
    unsigned waiting = 0, checked = 0;
    for (unsigned lane = 0; lane < lanes; lane++) waiting |= unsigned(warp[lane].state == AT_SHUFFLE) << lane;
    for (unsigned lane = 0; lane < lanes; lane++) {
        Fiber &own = warp[lane];
        if (own.state != AT_SHUFFLE) continue;
        if (!(own.mask >> lane & 1)) fail("a shuffle's mask leaves out its caller");
        if (own.mask & ~waiting) fail("a shuffle's mask names a lane that does not take part");
        for (unsigned other = 0; other < lanes && !(checked >> lane & 1); other++)
            if (own.mask >> other & 1 && warp[other].mask != own.mask) fail("the lanes of a shuffle give different masks");
        checked |= own.mask;
        own.taken = own.from < 0 ? own.offered : own.mask >> own.from & 1 ? warp[own.from].offered : UNDEFINED;
    }
    for (unsigned lane = 0; lane < lanes; lane++) if (waiting >> lane & 1) warp[lane].state = READY;
    return waiting;
}

void run_block_as_fibers(unsigned size)
{
    Fiber *fibers = machine->fibers.data();
    while (machine->started < size) start_fiber();
    do {
        for (unsigned rank = 0; rank < size; rank++) fibers[rank].state = READY;
        for (int first = (size - 1) / 32 * 32; first >= 0; first -= 32) {
            const unsigned lanes = size - first < 32 ? size - first : 32;
            do for (unsigned lane = 0; lane < lanes; lane++) if (fibers[first + lane].state == READY) resume(first + lane);
            while (finish_shuffles(fibers + first, lanes));
        }
        for (unsigned rank = 1; rank < size; rank++)
            if (fibers[rank].state != fibers[0].state || (fibers[0].state != EXITED && fibers[rank].line != fibers[0].line))
                fail("the threads of a block did not all reach the same barrier");
    } while (fibers[0].state != EXITED);
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0f, x) : x; }

bool lies_in(const void *cell, const void *start, size_t size) { return (Bits)cell - (Bits)start < size; }

// Static shared arrays are the thread-local variables of a kernel's library.
bool is_shared(void *cell)
{
    const auto holds = [](dl_phdr_info *library, size_t, void *cell) -> int {
        for (int i = 0; i < library->dlpi_phnum; i++)
            if (library->dlpi_phdr[i].p_type == PT_TLS && library->dlpi_tls_data)
                return lies_in(cell, library->dlpi_tls_data, library->dlpi_phdr[i].p_memsz);
        return 0;
    };
    return lies_in(cell, machine->dynamic, DYNAMIC) || dl_iterate_phdr(holds, cell);
}

// The search is slow, so it is made only where it changes the sum.
float sum_in(float *cell, float old, float value)
{
    const float kept = old + value, lost = flushed(flushed(old) + flushed(value));
    return !memcmp(&kept, &lost, sizeof kept) || is_shared(cell) ? kept : lost;
}
}

extern "C" void barrier(int line)
{
    machine->fibers[machine->running].line = line;
    pause_as(AT_BARRIER);
}

extern "C" Bits shuffle(unsigned mask, Bits offered, int from)
{
    Fiber &fiber = machine->fibers[machine->running];
    fiber.mask = mask, fiber.offered = offered, fiber.from = from;
    pause_as(AT_SHUFFLE);
    return fiber.taken;
}

extern "C" int lane() { return machine->running % 32; }

// A GPU flushes subnormal numbers in global memory, and keeps them in shared memory.
extern "C" float add_float(float *cell, float value)
{
    float old = *cell, sum;
    do sum = sum_in(cell, old, value); while (!__atomic_compare_exchange(cell, &old, &sum, false, 0, 0));
    return old;
}

// Gives what went wrong, or null. `shape` is the counts of blocks, and then of threads.
extern "C" const char *run_grid(void (*kernel)(void **), void **arguments, const Three *shape, int dynamic, int synchronises)
{
    static thread_local Machine own;
    catch_signals();
    machine = &own;
    own.kernel = kernel, own.arguments = arguments, own.problem = 0;
    place.blocks = shape[0], place.threads = shape[1];
    place.dynamic = own.dynamic + DYNAMIC - (dynamic + 15) / 16 * 16;
    const unsigned size = shape[1].x * shape[1].y * shape[1].z;
    if (!sigsetjmp(own.escape, 1))
        for (unsigned z = 0; z < shape[0].z; z++)
            for (unsigned y = 0; y < shape[0].y; y++)
                for (unsigned x = shape[0].x; x--;) {
                    place.block = {x, y, z};
                    memset(place.dynamic, 0xa5, dynamic);
                    if (synchronises) run_block_as_fibers(size);
                    else for (unsigned rank = size; rank--;) become(rank), kernel(arguments);
                }
    machine = 0;
    return own.problem;
}
