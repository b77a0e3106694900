/* A board for QEMU's MPS2 with -semihosting. Its sensor is the file sensor.raw, and it stops at the
 * end of that. On a real board, your vendor's start-up code and drivers take its place. */
#include "replay.h"

#define CLOCK_HERTZ 25000000U
#define SYSTICK ((volatile uint32_t *)0xE000E010U) /* control, reload, count */

enum { OPEN = 0x01, PRINT = 0x04, READ = 0x06, EXIT = 0x18, FINISHED = 0x20026 };

extern uint32_t stack_top; /* from board.ld */
int main(void);

static uint32_t sensor;

static uint32_t ask_host(uint32_t operation, const void *argument)
{
    register uint32_t result __asm__("r0") = operation;
    register const void *block __asm__("r1") = argument;

    __asm__ volatile("bkpt 0xAB" : "+r"(result) : "r"(block) : "memory");
    return result;
}

void board_start_timer(uint32_t hertz)
{
    static const char name[] = "sensor.raw";
    const uint32_t request[] = {(uint32_t)name, 1U /* "rb" */, sizeof name - 1U};

    sensor = ask_host(OPEN, request);
    SYSTICK[1] = (CLOCK_HERTZ / hertz) - 1U;
    SYSTICK[0] = 7U; /* count the core's clock, and interrupt */
}

void board_read_frame(void *bytes, uint32_t count)
{
    const uint32_t request[] = {sensor, (uint32_t)bytes, count};

    if (ask_host(READ, request) != 0U) {
        ask_host(EXIT, (const void *)FINISHED);
    }
}

void board_read_sensor(int16_t values[], uint32_t count)
{
    board_read_frame(values, count * sizeof values[0]);
}

void board_print_line(const char *text)
{
    ask_host(PRINT, text);
    ask_host(PRINT, "\n");
}

/* QEMU starts with RAM cleared, and these examples have no other initial values. */
void reset(void)
{
    main();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {&stack_top, {[0] = reset, [14] = SysTick_Handler}};
