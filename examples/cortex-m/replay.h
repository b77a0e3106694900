/* What the tutorials' main.c need of a board. replay.c has them for QEMU. */
#ifndef REPLAY_H
#define REPLAY_H

#include <stdint.h>

/* From then on, SysTick_Handler runs this many times a second. */
void board_start_timer(uint32_t hertz);
void SysTick_Handler(void);

/* The sensor's newest values, as its registers have them. */
void board_read_sensor(int16_t values[], uint32_t count);

/* A camera's next frame. */
void board_read_frame(void *bytes, uint32_t count);

void board_print_line(const char *text);

#endif
