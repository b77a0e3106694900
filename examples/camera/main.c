/* Classifies a camera's frames, and prints the class of each. It suits any model of whole pictures. */
#include "model.h"
#include "replay.h"

#define WIDTH 320
#define HEIGHT 240
#define STRIDE (2 * WIDTH)
#define FRAMES_A_SECOND 10U

/* The only frame in RAM. On a real board, the camera's DMA fills it. */
static uint8_t frame[HEIGHT * STRIDE];
static volatile int has_frame;

/* On a real board, this is the interrupt at the end of a frame. */
void SysTick_Handler(void)
{
    if (!has_frame) {
        board_read_frame(frame, sizeof frame);
        has_frame = 1;
    }
}

int main(void)
{
    static const char *const classes[] = MODEL_CLASS_NAMES;
    static model_input_t input[MODEL_INPUT_LEN];

    board_start_timer(FRAMES_A_SECOND);
    for (;;) {
        while (!has_frame) {
            __asm__ volatile("wfi" ::: "memory");
        }
        const int status = model_prepare_frame(frame, WIDTH, HEIGHT, STRIDE, MODEL_RGB565, input);

        board_print_line(status == 0 ? classes[model_classify(input)] : "bad size");
        has_frame = 0;
    }
}
