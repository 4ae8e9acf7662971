/* Runs a grid, group by group. Each item of a group has a stack of its own, so that it can wait at a barrier. */
#include <ucontext.h>

typedef struct { int item[3], local[3], group[3]; void (*barrier)(void); } Place;
typedef void Item(const Place *place, void **buffers, const void *params);

static struct { ucontext_t context; Place place; char stack[256 << 10]; } items[256];
static struct { Item *item; void **buffers; const void *params; } launch;
static ucontext_t scheduler;
static int size, current, finished;

static void barrier(void) { if (size > 1) swapcontext(&items[current].context, &scheduler); }
static void start(void) { launch.item(&items[current].place, launch.buffers, launch.params); finished++; }

void run_grid(Item *item, void **buffers, const void *params, const int *grid, const int *group)
{
    launch.item = item, launch.buffers = buffers, launch.params = params;
    size = group[0] * group[1] * group[2];
    for (long number = 0; number < (long)grid[0] * grid[1] * grid[2] / size; number++) {
        for (current = 0; current < size; current++) {
            Place *place = &items[current].place;
            for (long axis = 2, outer = number, inner = current; axis >= 0; axis--) {
                place->group[axis] = outer % (grid[axis] / group[axis]), outer /= grid[axis] / group[axis];
                place->local[axis] = inner % group[axis], inner /= group[axis];
                place->item[axis] = place->group[axis] * group[axis] + place->local[axis];
            }
            place->barrier = barrier;
            if (size > 1) {
                ucontext_t *context = &items[current].context;
                getcontext(context);
                context->uc_link = &scheduler;
                context->uc_stack = (stack_t){.ss_sp = items[current].stack, .ss_size = sizeof items->stack};
                makecontext(context, start, 0);
            }
        }
        /* All items of a group reach the same barriers, so they finish in the same round. */
        for (finished = 0; size > 1 && !finished;)
            for (current = 0; current < size; current++) swapcontext(&scheduler, &items[current].context);
        if (size == 1) item(&items[0].place, buffers, params);
    }
}
