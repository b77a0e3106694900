/* From a grey picture to the network's input, bit for bit as fixedbp prepares it: tell ink from
 * paper, find the character, and fit it into a 16x16 square. The picture is read in place, and
 * the stack does not grow with its size. */
#include "model.h"

#include <stdbool.h>
#include <stddef.h>

/* Keeps gcc from turning a loop into a call to the C library. */
#if defined(__GNUC__) && !defined(__clang__) && (__GNUC__ >= 7)
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

#define MAX_SIDE 4096 /* up to here, every sum fits its type */

static inline uint32_t lesser(uint32_t a, uint32_t b)
{
    return (a < b) ? a : b;
}

static inline uint32_t greater(uint32_t a, uint32_t b)
{
    return (a > b) ? a : b;
}

static unsigned int bit_length(uint32_t value)
{
    unsigned int length = 0U;

    for (uint32_t rest = value; rest != 0U; rest >>= 1U) {
        ++length;
    }
    return length;
}

/* Each step keeps a stack frame of its own, so that only one step's arrays are live. */
#if defined(__GNUC__)
#define STEP static __attribute__((noinline))
#else
#define STEP static
#endif

#if defined(__GNUC__) && (__GNUC__ >= 8) && !defined(__OPTIMIZE_SIZE__) && !defined(__AVR__)
#define UNROLL _Pragma("GCC unroll 16")
#else
#define UNROLL
#endif

/* ---- Ink or paper. The paper's level is measured cell by cell, to follow shading. ---- */

#define GRID 8U
#define CELLS (GRID * GRID)
#define MIN_CELL 16U
#define MIN_CONTRAST 32U
#define MIN_DROP 20U
#define INKED 64U /* the ink level, of 255, from which a pixel counts towards the crop */

typedef struct {
    size_t length;
    size_t cells;
    uint_least16_t edge[GRID + 1U];
} axis_t;

typedef struct {
    const uint_least8_t *grey;
    axis_t across;
    axis_t down;
    unsigned int flip;          /* 255 for light ink: grey ^ flip always has dark ink */
    uint_least8_t start[CELLS]; /* the level below which there is ink */
    uint_least16_t gain[CELLS]; /* ink for each level below that, with 7 fraction bits */
    uint_least8_t inked[CELLS]; /* the level below which there is enough ink to count */
} page_t;

static void cut(uint32_t length, axis_t *axis)
{
    const uint32_t cells = lesser(GRID, greater(1U, length / MIN_CELL));

    axis->length = (size_t)length;
    axis->cells = (size_t)cells;
    for (uint32_t i = 0U; i <= cells; ++i) {
        axis->edge[i] = (uint_least16_t)((i * length) / cells);
    }
}

static inline size_t before(size_t index)
{
    return (size_t)greater((uint32_t)index, 1U) - 1U;
}

/* Each cell of `to` gets the brightest of (from ^ flip) in the 3x3 cells around it, flipped back. */
static void spread(const page_t *page, const uint_least8_t from[CELLS], unsigned int flip,
        uint_least8_t to[CELLS])
{
    const size_t columns = page->across.cells;
    const size_t rows = page->down.cells;

    for (size_t row = 0U; row < rows; ++row) {
        for (size_t column = 0U; column < columns; ++column) {
            uint32_t brightest = 0U;

            for (size_t r = before(row); (r <= (row + 1U)) && (r < rows); ++r) {
                for (size_t c = before(column); (c <= (column + 1U)) && (c < columns); ++c) {
                    brightest = greater(brightest, (uint32_t)from[(r * columns) + c] ^ flip);
                }
            }
            to[(row * columns) + column] = (uint_least8_t)(brightest ^ flip);
        }
    }
}

/* The paper under dark or light ink, by a closing: it fills the dips that ink makes in the cells'
 * means, and keeps slopes. Returns how far the cells' extremes stray from it. */
static uint32_t paper_under(const page_t *page, const uint_least8_t mean[CELLS],
        const uint_least8_t extreme[CELLS], unsigned int flip, uint_least8_t paper[CELLS])
{
    uint_least8_t filled[CELLS];
    uint32_t vote = 0U;

    spread(page, mean, flip, filled);
    spread(page, filled, flip ^ 255U, paper);
    for (size_t cell = 0U; cell < (page->across.cells * page->down.cells); ++cell) {
        const uint32_t depth = ((uint32_t)paper[cell] ^ flip) - ((uint32_t)extreme[cell] ^ flip);

        vote += depth * depth;
    }
    return vote;
}

STEP void measure_cell(const page_t *page, size_t row, size_t column, uint_least8_t *mean,
        uint_least8_t *darkest, uint_least8_t *lightest)
{
    const size_t left = page->across.edge[column];
    const size_t top = page->down.edge[row];
    const size_t width = page->across.edge[column + 1U] - left;
    const size_t height = page->down.edge[row + 1U] - top;
    uint32_t sum = 0U;
    unsigned int low = page->grey[(top * page->across.length) + left];
    unsigned int range = 0U;

    for (size_t y = top; y < (top + height); ++y) {
        const uint_least8_t *const pixels = &page->grey[(y * page->across.length) + left];

        UNROLL
        for (size_t x = 0U; x < width; ++x) {
            const unsigned int level = pixels[x];

            sum += level;
            if ((level - low) > range) {
                range = (level < low) ? (range + (low - level)) : (level - low);
                low = (level < low) ? level : low;
            }
        }
    }
    *mean = (uint_least8_t)(sum / ((uint32_t)width * (uint32_t)height));
    *darkest = (uint_least8_t)low;
    *lightest = (uint_least8_t)(low + range);
}

/* The mean of eight pixels on each side. */
static uint32_t border_level(const page_t *page)
{
    const size_t width = page->across.length;
    const size_t right = width - 1U;
    const size_t bottom = page->down.length - 1U;
    uint32_t sum = 0U;

    for (size_t i = 0U; i < 8U; ++i) {
        const size_t x = (i * right) >> 3U;
        const size_t y = (i * bottom) >> 3U;

        sum += (uint32_t)page->grey[x] + page->grey[(y * width) + right];
        sum += (uint32_t)page->grey[(bottom * width) + (right - x)] +
                page->grey[(bottom - y) * width];
    }
    return sum >> 5U;
}

/* Fills in the page. Returns whether anything stands out from the paper. */
STEP bool measure_paper(const uint_least8_t *grey, uint32_t width, uint32_t height, page_t *page)
{
    page->grey = grey;
    cut(width, &page->across);
    cut(height, &page->down);

    const size_t cells = page->across.cells * page->down.cells;
    uint_least8_t mean[CELLS];
    uint_least8_t extreme[2][CELLS]; /* the darkest and the lightest */
    uint_least8_t paper[2][CELLS];   /* if the ink is dark, and if it is light */
    uint32_t contrast = 0U;
    uint32_t darkest = 255U;
    uint32_t lightest = 0U;

    size_t next = 0U;
    do {
        measure_cell(page, next / page->across.cells, next % page->across.cells, &mean[next],
                &extreme[0][next], &extreme[1][next]);
        darkest = lesser(darkest, extreme[0][next]);
        lightest = greater(lightest, extreme[1][next]);
        ++next;
    } while (next < cells);

    /* Ink is whichever of dark and light strays further from its paper, and from the border. */
    const uint32_t dark_vote = paper_under(page, mean, extreme[0], 0U, paper[0]);
    const uint32_t light_vote = paper_under(page, mean, extreme[1], 255U, paper[1]);
    const uint32_t border = border_level(page);
    const uint32_t to_dark = (border - darkest) * (border - darkest);
    const uint32_t to_light = (lightest - border) * (lightest - border);
    size_t kind = 0U;
    unsigned int flip = 0U;

    if (((uint64_t)light_vote * to_light) > ((uint64_t)dark_vote * to_dark)) {
        darkest = lightest ^ 255U;
        kind = 1U;
        flip = 255U;
    }
    for (size_t cell = 0U; cell < cells; ++cell) {
        const uint32_t level = (uint32_t)extreme[kind][cell] ^ flip;

        contrast = greater(contrast, ((uint32_t)paper[kind][cell] ^ flip) - level);
    }
    /* Ink fades in from a quarter of the way between a cell's paper and the darkest pixel. */
    for (size_t cell = 0U; cell < cells; ++cell) {
        const uint32_t level = (uint32_t)paper[kind][cell] ^ flip;
        const uint32_t depth = level - darkest;
        const uint32_t start = level - lesser(level, greater(depth >> 2U, MIN_DROP));
        const uint32_t gain = 32640U / greater((depth * 5U) >> 3U, MIN_CONTRAST / 2U);

        page->start[cell] = (uint_least8_t)start;
        page->gain[cell] = (uint_least16_t)gain;
        page->inked[cell] = (uint_least8_t)(start - lesser(start, ((INKED * 128U) - 1U) / gain));
    }
    page->flip = flip;

    const uint32_t losing_vote = lesser(dark_vote, light_vote);
    const bool only_noise = (contrast < (2U * MIN_CONTRAST)) &&
            (greater(dark_vote, light_vote) < (losing_vote + (losing_vote >> 2U)));

    return (contrast >= MIN_CONTRAST) && !only_noise;
}

/* The first x from `first` at which a pixel is below `level`, or `end`. */
static inline size_t skip_paper(const uint_least8_t pixels[], size_t first, size_t end,
        unsigned int flip, unsigned int level)
{
    size_t x = first;

    while ((x < end) && (((unsigned int)pixels[x] ^ flip) >= level)) {
        ++x;
    }
    return x;
}

/* The first cell of the row of cells that holds pixel row y. */
static size_t cells_at(const page_t *page, size_t y)
{
    size_t cell = 0U;

    for (size_t row = 1U; page->down.edge[row] <= y; ++row) {
        cell += page->across.cells;
    }
    return cell;
}

/* ---- The character: the tight box around it, less specks that lie apart. ---- */

#define BINS 32U
#define MAX_ZOOMS 6U

typedef struct {
    size_t first;
    size_t end;
} span_t;

/* The inked pixels of a box. Index 0 is across and 1 is down. */
typedef struct {
    span_t span[2];
    uint64_t moment[2]; /* the sum of their coordinates */
    uint32_t count;
} ink_t;

/* How many inked pixels lie in each 2^shift columns, or rows. */
typedef struct {
    unsigned int shift;
    uint32_t mass[BINS];
} profile_t;

static inline size_t length_of(const span_t *span)
{
    return span->end - span->first;
}

static inline uint32_t side_of(const span_t span[2])
{
    return greater((uint32_t)length_of(&span[0]), (uint32_t)length_of(&span[1]));
}

/* Adds the run of inked pixels from `first` to `end` of one row, across. */
STEP void add_run(size_t first, size_t end, size_t origin, ink_t *ink, profile_t *profile)
{
    const uint32_t length = (uint32_t)end - (uint32_t)first;
    const uint32_t moment = (length * (((uint32_t)first + (uint32_t)end) - 1U)) >> 1U;
    const unsigned int shift = profile->shift;

    ink->span[0].first = (first < ink->span[0].first) ? first : ink->span[0].first;
    ink->span[0].end = (end > ink->span[0].end) ? end : ink->span[0].end;
    ink->moment[0] += moment;
    ink->count += length;
    for (size_t x = first - origin; x < (end - origin); ++x) {
        ++profile->mass[x >> shift];
    }
}

STEP void survey_row(const page_t *page, size_t y, const span_t *across, ink_t *ink,
        profile_t *profile)
{
    const uint_least8_t *const pixels = &page->grey[y * page->across.length];
    const uint_least8_t *const inked = &page->inked[cells_at(page, y)];
    const unsigned int flip = page->flip;
    size_t x = across->first;

    for (size_t column = 0U; column < page->across.cells; ++column) {
        const size_t end = (size_t)lesser(page->across.edge[column + 1U], (uint32_t)across->end);
        const unsigned int level = inked[column];

        for (x = skip_paper(pixels, x, end, flip, level); x < end; x =
                skip_paper(pixels, x, end, flip, level)) {
            const size_t first = x;

            do {
                ++x;
            } while ((x < end) && (((unsigned int)pixels[x] ^ flip) < level));
            add_run(first, x, across->first, ink, profile);
        }
    }
}

static void survey(const page_t *page, const span_t box[2], ink_t *ink, profile_t profile[2])
{
    for (size_t axis = 0U; axis < 2U; ++axis) {
        profile[axis].shift = bit_length(((uint32_t)length_of(&box[axis]) - 1U) / BINS);
        UNROLL
        for (size_t bin = 0U; bin < BINS; ++bin) {
            profile[axis].mass[bin] = 0U;
        }
        ink->span[axis].first = box[axis].end;
        ink->span[axis].end = 0U;
        ink->moment[axis] = 0U;
    }
    ink->count = 0U;
    for (size_t y = box[1].first; y < box[1].end; ++y) {
        const uint32_t earlier = ink->count;

        survey_row(page, y, &box[0], ink, &profile[0]);
        if (ink->count != earlier) {
            const uint32_t moment = (ink->count - earlier) * (uint32_t)y;

            profile[1].mass[(y - box[1].first) >> profile[1].shift] += ink->count - earlier;
            ink->span[1].first = (earlier == 0U) ? y : ink->span[1].first;
            ink->span[1].end = y + 1U;
            ink->moment[1] += moment;
        }
    }
}

/* Moves `run` to the next bins that all hold more than dust. Returns their mass, or 0. */
static uint32_t next_run(const profile_t *profile, uint32_t dust, span_t *run)
{
    uint32_t mass = 0U;
    size_t bin = run->end;

    while ((bin < BINS) && (profile->mass[bin] <= dust)) {
        ++bin;
    }
    run->first = bin;
    while ((bin < BINS) && (profile->mass[bin] > dust)) {
        mass += profile->mass[bin];
        ++bin;
    }
    run->end = bin;
    return mass;
}

/* Along one axis, in bins: the heaviest run of ink, and the runs that belong with it. */
static void main_span(const profile_t *profile, uint32_t extent, span_t *kept)
{
    span_t run = {0U, 0U};
    size_t first = 0U;
    size_t end = 0U;
    uint32_t heaviest = 0U;
    uint32_t dust = 0U;
    unsigned int runs = 0U;

    UNROLL
    for (size_t bin = 0U; bin < BINS; ++bin) {
        dust = greater(dust, profile->mass[bin] >> 6U);
    }
    while (run.end < BINS) {
        const uint32_t mass = next_run(profile, dust, &run);

        runs += (mass != 0U) ? 1U : 0U;
        if (mass > heaviest) {
            heaviest = mass;
            first = run.first;
            end = run.end;
        }
    }
    kept->first = first;
    kept->end = end;
    run.end = 0U;
    while ((runs > 1U) && (run.end < BINS)) {
        const uint32_t mass = next_run(profile, dust, &run);
        const size_t gap = (run.first > end) ? (run.first - end) :
                ((first > run.end) ? (first - run.end) : 0U);
        const bool is_near = (4U * ((uint32_t)gap << profile->shift)) <= extent;

        if ((mass * (is_near ? 16U : 3U)) >= heaviest) {
            kept->first = (run.first < kept->first) ? run.first : kept->first;
            kept->end = (run.end > kept->end) ? run.end : kept->end;
        }
    }
}

/* Zooms in until nothing more is dropped. Returns whether what is left can be a character. */
STEP bool find_character(const page_t *page, ink_t *ink)
{
    profile_t profile[2];
    span_t box[2];
    bool settled = false;

    box[0].first = 0U;
    box[0].end = page->across.length;
    box[1].first = 0U;
    box[1].end = page->down.length;
    const uint32_t page_side = side_of(box);

    for (unsigned int zoom = 0U; (zoom < MAX_ZOOMS) && !settled; ++zoom) {
        const bool bins_are_pixels = side_of(box) <= BINS;
        bool dropped = false;
        bool was_tight = true;

        survey(page, box, ink, profile);
        for (size_t axis = 0U; (axis < 2U) && (ink->count != 0U); ++axis) {
            const span_t *const tight = &ink->span[axis];
            const unsigned int shift = profile[axis].shift;
            /* A coarse bin that looked like dust may hold the tip of a stroke. */
            const size_t margin = (size_t)lesser(shift, 1U);
            span_t bins;

            main_span(&profile[axis], side_of(ink->span), &bins);
            const size_t first = box[axis].first +
                    (((bins.first > 0U) ? (bins.first - margin) : 0U) << shift);
            const size_t end = box[axis].first + ((bins.end + margin) << shift);

            dropped = dropped || (first > tight->first) || (end < tight->end);
            was_tight = was_tight && (length_of(&box[axis]) == length_of(tight));
            box[axis].first = (first > tight->first) ? first : tight->first;
            box[axis].end = (end < tight->end) ? end : tight->end;
        }
        settled = !dropped && (was_tight || bins_are_pixels);
    }
    /* A stroke is at least as long as its box, and a lone speck is not a character. */
    return (ink->count != 0U) && ((2U * ink->count) >= side_of(ink->span)) &&
            ((128U * side_of(ink->span)) >= page_side);
}

/* ---- The square: scale the character, centre it by mass, and average by area. ----
 *
 * Lengths are whole numbers if a picture's pixel is SPAN long and a square's pixel `side` long. */

#define SIZE 16U
#define SPAN 14U /* the character's longer side, in pixels of the square */
#define LEVEL_BITS 12U

/* Where the character starts in the square, along one axis. */
static uint32_t margin_of(const ink_t *ink, size_t axis, uint32_t side)
{
    const uint64_t mean = (ink->moment[axis] * SPAN) / ink->count;
    const uint32_t centre = ((uint32_t)mean - ((uint32_t)ink->span[axis].first * SPAN)) +
            (SPAN / 2U);
    const uint32_t middle = (SIZE / 2U) * side;

    return lesser(middle - lesser(centre, middle), (SIZE * side) -
            ((uint32_t)length_of(&ink->span[axis]) * SPAN));
}

/* Where the next ink goes in one row of the square. */
typedef struct {
    uint32_t *sum;
    uint32_t edge; /* where that column ends */
    uint32_t side;
} cursor_t;

/* Adds a pixel that starts at `from` to the columns that it overlaps. */
static inline void deposit(cursor_t *cursor, uint32_t from, uint32_t ink)
{
    const uint32_t end = from + SPAN;
    uint32_t at = from;

    while (cursor->edge < end) {
        if (cursor->edge > at) {
            *cursor->sum += (cursor->edge - at) * ink;
            at = cursor->edge;
        }
        cursor->edge += cursor->side;
        ++cursor->sum;
    }
    *cursor->sum += (end - at) * ink;
}

STEP void resample_row(const page_t *page, size_t y, const span_t *across, uint32_t margin,
        uint32_t side, uint32_t row[SIZE])
{
    const uint_least8_t *const pixels = &page->grey[y * page->across.length];
    const uint32_t origin = margin - ((uint32_t)across->first * SPAN);
    const unsigned int flip = page->flip;
    size_t cell = cells_at(page, y);
    size_t x = across->first;
    cursor_t cursor = {row, side, side};

    for (size_t column = 1U; column <= page->across.cells; ++column) {
        const size_t end = (size_t)lesser(page->across.edge[column], (uint32_t)across->end);
        const unsigned int start = page->start[cell];
        const uint32_t gain = page->gain[cell];

        for (x = skip_paper(pixels, x, end, flip, start); x < end; ++x) {
            const unsigned int level = (unsigned int)pixels[x] ^ flip;

            if (level < start) {
                deposit(&cursor, origin + ((uint32_t)x * SPAN),
                        lesser((((uint32_t)start - level) * gain) >> 7U, 255U));
            }
        }
        ++cell;
    }
}

/* Adds what is left of a row to the square's line, and clears the row. */
STEP void take_row(uint32_t row[SIZE], uint32_t height, uint32_t area[SIZE])
{
    UNROLL
    for (size_t column = 0U; column < SIZE; ++column) {
        area[column] += row[column] * height;
        row[column] = 0U;
    }
}

/* Ends the square's line part of the way through a row. */
STEP void end_line(const uint32_t row[SIZE], uint32_t height, unsigned int shift,
        uint32_t area[SIZE], uint_least16_t levels[SIZE])
{
    UNROLL
    for (size_t column = 0U; column < SIZE; ++column) {
        levels[column] = (uint_least16_t)((area[column] + (row[column] * height)) >> shift);
        area[column] = 0U;
    }
}

/* Each level is the ink in one pixel of the square, shifted down by `shift`. */
STEP void resample(const page_t *page, const ink_t *ink, unsigned int shift,
        uint_least16_t levels[SIZE * SIZE])
{
    const uint32_t side = side_of(ink->span);
    const uint32_t left = margin_of(ink, 0U, side);
    uint32_t end = margin_of(ink, 1U, side); /* of the rows read so far */
    size_t y = ink->span[1].first;
    uint32_t row[SIZE];
    uint32_t area[SIZE];
    uint32_t at = 0U;

    for (size_t column = 0U; column < SIZE; ++column) {
        row[column] = 0U;
        area[column] = 0U;
    }
    for (size_t line = 0U; line < SIZE; ++line) {
        const uint32_t edge = at + side;

        while (end < edge) {
            take_row(row, end - at, area);
            at = end;
            end = SIZE * side;
            if (y < ink->span[1].end) {
                resample_row(page, y, &ink->span[0], left, side, row);
                end = at + SPAN;
                ++y;
            }
        }
        end_line(row, edge - at, shift, area, &levels[line * SIZE]);
        at = edge;
    }
}

/* The level of a typical inked pixel, which is the mean weighted by ink, and the highest. */
STEP uint32_t stroke_level(const uint_least16_t levels[SIZE * SIZE], uint32_t *highest)
{
    uint32_t sum = 0U;
    uint32_t squares = 0U;
    uint32_t peak = 0U;

    UNROLL
    for (size_t i = 0U; i < (SIZE * SIZE); ++i) {
        const uint32_t level = levels[i];

        if (level != 0U) {
            sum += level;
            squares += level * level;
            peak = greater(peak, level);
        }
    }
    *highest = peak;
    return squares / greater(1U, sum);
}

/* Widens a thin pen's strokes by one pixel. */
static void thicken(uint_least16_t levels[SIZE * SIZE])
{
    for (size_t i = (SIZE * SIZE) - 1U; i >= SIZE; --i) {
        levels[i] = (uint_least16_t)greater(levels[i], levels[i - SIZE]);
    }
    for (size_t i = (SIZE * SIZE) - 1U; i > 0U; --i) {
        if ((i % SIZE) != 0U) {
            levels[i] = (uint_least16_t)greater(levels[i], levels[i - 1U]);
        }
    }
}

STEP void frame(const page_t *page, const ink_t *ink, model_input_t input[MODEL_INPUT_LEN])
{
    const uint32_t side = side_of(ink->span);
    const uint32_t solid = 255U * side * side;
    const unsigned int shift = bit_length(solid >> LEVEL_BITS);
    uint_least16_t levels[SIZE * SIZE];
    uint32_t highest;

    resample(page, ink, shift, levels);
    uint32_t typical = stroke_level(levels, &highest);
    if ((5U * typical) < (2U * (solid >> shift))) {
        thicken(levels);
        typical = stroke_level(levels, &highest);
    }
    /* Brings full ink to 255, with 12 fraction bits. */
    const uint32_t gain = 1044480U / greater(1U, lesser((typical * 5U) >> 2U, highest));
    const uint32_t threshold = (415743U / gain) + 1U; /* the least level that reaches 102 */

    for (size_t i = 0U; i < (size_t)MODEL_INPUT_LEN; ++i) {
        const uint_least16_t *const eight = &levels[8U * i];
        unsigned int bits = 0U;

        if (eight[0] >= threshold) { bits += 0x01U; }
        if (eight[1] >= threshold) { bits += 0x02U; }
        if (eight[2] >= threshold) { bits += 0x04U; }
        if (eight[3] >= threshold) { bits += 0x08U; }
        if (eight[4] >= threshold) { bits += 0x10U; }
        if (eight[5] >= threshold) { bits += 0x20U; }
        if (eight[6] >= threshold) { bits += 0x40U; }
        if (eight[7] >= threshold) { bits += 0x80U; }
        input[i] = (model_input_t)bits;
    }
}

int model_prepare(const uint_least8_t *grey, int width, int height,
        model_input_t input[MODEL_INPUT_LEN])
{
    page_t page;
    ink_t ink;
    int status = 2;

    if ((width >= 1) && (width <= MAX_SIDE) && (height >= 1) && (height <= MAX_SIDE)) {
        status = 1;
        if (measure_paper(grey, (uint32_t)width, (uint32_t)height, &page)) {
            status = find_character(&page, &ink) ? 0 : 1;
        }
    }
    if (status == 0) {
        frame(&page, &ink, input);
    } else {
        for (size_t i = 0U; i < (size_t)MODEL_INPUT_LEN; ++i) {
            input[i] = 0;
        }
    }
    return status;
}

/* Written by fixedbp. Checksum 5e2d5103. */
