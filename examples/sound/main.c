/* Names each word once. An FFT lasts longer than a sample, so the interrupt only queues them. */
#include "model_stream.h"
#include "replay.h"

/* A power of two, with room for the samples that come while the network runs. */
#define QUEUE_LEN 1024U

static volatile int16_t queue[QUEUE_LEN];
static volatile uint32_t queued;

void SysTick_Handler(void)
{
    int16_t sample; /* from a 12-bit converter, it would be (value - 2048) * 16 */

    board_read_sensor(&sample, 1U);
    queue[queued % QUEUE_LEN] = sample;
    queued = queued + 1U;
}

int main(void)
{
    static const char *const names[] = MODEL_CLASS_NAMES;
    static model_listener_t listener;

    model_listener_init(&listener);
    board_start_timer(MODEL_SAMPLE_RATE);
    for (uint32_t taken = 0U;; ++taken) {
        while (queued == taken) {
            __asm__ volatile("wfi");
        }
        if (queued - taken > QUEUE_LEN) {
            board_print_line("samples were lost");
            model_listener_init(&listener);
            taken = queued - 1U;
        }
        const int32_t sample = queue[taken % QUEUE_LEN];
        const int event = model_listen(&listener, &sample);

        if (event >= 0) {
            board_print_line(names[event]);
        }
    }
}
