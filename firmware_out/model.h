/* model: 256-64-10 classifier in fixed point.
 *
 * Made by fixedbp 0.3.0
 *   fixedbp quantize digits.npz --q 8.8
 *   fixedbp emit-c --name model --target portable --optimize speed --format plain
 * from a file with the SHA-256 9a4a9402a4c68f69a57b1201a5fb126609d0e82bb047d856d772a06f16e3e05a
 *
 * Layers. Each sums exactly, rounds once (ties upward), saturates and applies its activation.
 * The bounds hold for every partial sum and every bit pattern of the input, so nothing overflows.
 * (Where a kernel packs several into an unsigned word, that word may wrap; the results are exact.)
 *   1. dense: 256 to 64, sigmoid
 *      inputs 0/1, weights Q8.8, outputs Q8.8
 *      accumulators from -27115 to 21301, in int32_t
 *   2. dense: 64 to 10, no activation
 *      inputs Q8.8, weights Q8.8, outputs Q8.8
 *      accumulators from -3402240 to 2113024, in int32_t
 *
 * Memory
 *   Constants take 34476 bytes, and the workspace 684. There is no heap. Functions that take no
 *   workspace keep one on the stack, so they are reentrant. model_run takes at most 1188 bytes of
 *   stack.
 *
 * Time
 *   Time depends on the input: layers 1, 2 skip zeros. For a deadline, take the worst case that
 *   `fixedbp bench` gives for your core.
 *
 * Input
 *   From a picture: crop to the ink, scale the longer side to 14 pixels and centre it by mass in
 *   16x16; row by row, 1 for ink and 0 for paper. The 256 inputs are 0 or 1, packed eight to an
 *   element: input i is bit i % 8 of element i / 8.
 *
 * Output
 *   Each is Q8.8 (16 bits, -128 to 127.996): divide by 2^8 for the real value. MODEL_CLASS_NAMES
 *   has the name of each class index.
 *
 * Against the float model
 *   On 1000 held-out samples (the bundled test digits): accuracy 97.90% (float 97.90%), the same
 *   class for 100.00%, largest error of an output 0.0581. Proven: for all inputs of 0 or 1, no
 *   output is further than 2.83 from float.
 */
#ifndef MODEL_H
#define MODEL_H

#include <stdint.h>

#define MODEL_INPUT_LEN 32
#define MODEL_OUTPUT_LEN 10
#define MODEL_INPUT_FRACTION_BITS 0
#define MODEL_INPUT_SCALE 1.0
#define MODEL_INPUT_ZERO_POINT 0
#define MODEL_OUTPUT_FRACTION_BITS 8
#define MODEL_OUTPUT_SCALE 0.00390625
#define MODEL_OUTPUT_ZERO_POINT 0
#define MODEL_FINGERPRINT 0x0BEB99C6UL
#define MODEL_STACK_BYTES 1920 /* the most that any call takes, at -O2 or -Os */
#define MODEL_CLASS_COUNT 10
#define MODEL_CLASS_NAMES { \
    "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", \
}

typedef uint_least8_t model_input_t;
typedef int_least16_t model_output_t;
typedef int32_t model_sum_t;

#define MODEL_FEATURE_LEN 64
typedef uint_least16_t model_feature_t;

#ifdef __cplusplus
extern "C" {
#endif

/* Working memory, 684 bytes. It needs no setting up, and holds nothing between calls. */
typedef struct {
    int32_t arena32[10];
    uint_least16_t arena16[194];
    uint_least8_t arena8[256];
} model_workspace_t;

/* All the outputs. The two arrays must not overlap. */
void model_run(const model_input_t input[MODEL_INPUT_LEN], model_output_t output[MODEL_OUTPUT_LEN]);

/* With a workspace that the caller owns: reentrant. The arrays must lie outside it. */
void model_run_in(model_workspace_t *work, const model_input_t input[MODEL_INPUT_LEN],
        model_output_t output[MODEL_OUTPUT_LEN]);
int model_classify_in(model_workspace_t *work, const model_input_t input[MODEL_INPUT_LEN]);

/* The class index: of the largest exact sum, and the lowest of equals. */
int model_classify(const model_input_t input[MODEL_INPUT_LEN]);

/* The last layer's exact sums, in units of 1.52588e-05: no rounding, saturation or activation. */
void model_sums(const model_input_t input[MODEL_INPUT_LEN], model_sum_t sums[MODEL_OUTPUT_LEN]);

/* In model_softmax.c. Each class's probability, in 32768ths. */
void model_probabilities(const model_input_t input[MODEL_INPUT_LEN],
        uint_least16_t probabilities[MODEL_CLASS_COUNT]);

/* What the last layer is given, as Q8.8. */
void model_features(const model_input_t input[MODEL_INPUT_LEN],
        model_feature_t features[MODEL_FEATURE_LEN]);

/* In model_prepare.c. Makes the input from an 8-bit grey picture, stored row by row, with dark
 * or light ink. Returns 0; or 1 if the picture is blank, 2 if a side is not from 1 to 4096
 * (or to MODEL_MAX_SIDE, if you define that), or 3 if it holds more than one character, and then the
 * input is all zeros. */
int model_prepare(const uint_least8_t *grey, int width, int height,
        model_input_t input[MODEL_INPUT_LEN]);

/* In model_selftest.c. Returns 0 if this build gives the simulator's bits. */
int model_selftest(void);

/* In model_serial.c. Answers `fixedbp verify --port` until read_byte, which waits for a byte,
 * returns a negative number. */
void model_serve(int (*read_byte)(void), void (*write_byte)(uint_least8_t byte));

/* The same, and it times each inference by a count of microseconds that wraps at 2^32. */
void model_serve_timed(int (*read_byte)(void), void (*write_byte)(uint_least8_t byte),
        uint32_t (*microseconds)(void));

#ifdef __cplusplus
}
#endif

#define MODEL_STAMP 0x27CB4247UL /* the files that include this one check it */

#endif

/* fixedbp: {"name": "model", "ends": [".h", ".c", "_selftest.c", "_serial.c", "_softmax.c", "_prepare.c"], "fingerprint": 199989702, "interface": "764139e4", "target": "portable", "optimize": "speed", "counting": {}, "learning": null, "max_ram": null, "chip": null, "format": "plain", "stack_bytes": 1920} */

/* Written by fixedbp. Checksum ba85fb82. */
