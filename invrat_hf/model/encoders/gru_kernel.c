// A bidirectional GRU over sequences of any length with its states max-pooled, forward and backward.
//
// setup.py compiles this file once per instruction set, and kernel_calls.py calls it. It includes neither Python's
// headers nor PyTorch's, so one build serves every version of PyTorch. Gates are ordered as in nn.GRU: reset,
// update, new.

#include <stdint.h>
#include <string.h>
#if defined(__SSE__)
#include <immintrin.h>
#endif

// A tile of TILE_ROWS x 3 vectors of sums stays in registers.
#if defined(__AVX512F__)
enum { LANES = 16, TILE_ROWS = 8 };
#elif defined(__AVX2__)
enum { LANES = 8, TILE_ROWS = 4 };
#elif defined(__aarch64__)
enum { LANES = 4, TILE_ROWS = 8 };
#else
enum { LANES = 4, TILE_ROWS = 4 };
#endif
enum {
    BLOCK = 32,    // sequences that step together, and so share each pass over the weights
    BACKLOG = 64,  // steps that are gathered before they are added to the weights' gradient
    PIECE = 128,   // rows and depth of a piece of a large product
};

// Mirrored by _Job in kernel_calls.py. A task is one direction of one shard of the sequences.
typedef struct {
    int64_t hidden;  // per direction; a multiple of 16
    int64_t tokens, words, pools, sequences, shards;
    const int64_t *starts, *lengths;  // (sequences), longest first
    const int64_t *word_of;           // (tokens): rows of `projected`
    const int64_t *pool_of;           // (tokens): rows of `pooled`
    const float *keep;                // (tokens): scales the token's input
    const float *projected;           // (words, 2, 3 hidden): the input weights times each word's vector
    const float *weights;             // (2, 3 hidden, hidden)
    const float *weights_t;           // (2, hidden, 3 hidden)
    const float *biases;              // (2, 2, 3 hidden): per direction, the input's and the state's
    float *states;                    // (2, tokens, hidden), or NULL if no backward pass will follow
    float *pooled, *ties;             // (pools, 2, hidden): the greatest state, and how many tokens have it;
                                      // in the forward pass zeroed, and one of each per shard
    float *scratch;                   // (tasks, scratch_size)
    // Backward only. Every task adds to places of its own, which the caller has zeroed.
    const float *d_winners; // (pools, 2, hidden): the gradient of each state that equals `pooled`
    float *d_keep;          // (2, tokens), or NULL
    float *d_projected;     // (shards, words, 2, 3 hidden), or NULL with the next two
    float *d_weights_t;     // (shards, 2, hidden, 3 hidden)
    float *d_biases;        // (shards, 2, 2, 3 hidden)
} Job;

// Ends with two copies of the weights in strips, and one token's gates.
static int64_t task_size(int64_t hidden) { return (BLOCK + 4 * (BLOCK + BACKLOG) + 6 * hidden + 3) * hidden; }
int64_t scratch_size(int64_t hidden) { return task_size(hidden); }  // being exported, it cannot be inlined

// Vectors

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define AT(pointer) (*(Floats *)(pointer))
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

INLINE Floats all(float value) { return value - (Floats){0}; }

INLINE Floats choose(Ints condition, Floats value, Floats otherwise) {
    return (Floats)((condition & (Ints)value) | (~condition & (Ints)otherwise));
}

// NaN passes through.
INLINE Floats within(Floats x, float limit) {
#if defined(__AVX512F__)
    return _mm512_min_ps(all(limit), _mm512_max_ps(all(-limit), x));
#elif defined(__AVX2__)
    return _mm256_min_ps(all(limit), _mm256_max_ps(all(-limit), x));
#else
    return choose(x > limit, all(limit), choose(x < -limit, all(-limit), x));
#endif
}

// exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, where seven terms of the series reach single precision.
INLINE Floats exponential(Floats x) {
    const float rounder = 0x1.8p23f + 127;  // adding it leaves the exponent of 2^n in the low bits
    x = within(x, 80);
    Floats shifted = x * 1.44269504f + rounder, r = x - (shifted - rounder) * 0.693147181f;
    Floats series = 1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720))))));
    return series * (Floats)(((Ints)shifted & 255) << 23);
}

INLINE Floats sigmoid(Floats x) { return 1 / (1 + exponential(-x)); }

// Gradients fade along a text, and x86 processors can be a hundred times slower on subnormal numbers.
#if defined(__SSE__)
INLINE unsigned flush_subnormals(void) {
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}
INLINE void restore_subnormals(unsigned before) { _mm_setcsr(before); }
#else
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_subnormals(unsigned before) { (void)before; }
#endif

// Matrix products

// out = start + left x right. `right` and `out` have rows of `columns` floats, a multiple of 16.
// Mirrored by _Product in kernel_calls.py.
typedef struct {
    int64_t rows, depth, columns;
    const float *left;
    int64_t left_row_stride, left_depth_stride;
    const float *right, *start;
    int64_t start_row_stride;  // 0 starts every row from one bias
    float *out;
    int64_t in_strips;  // `right` was laid out by `to_strips`
} Product;

// In vectors. Four go as two and two: a strip of one would leave the multipliers waiting.
INLINE int strip_width(int64_t columns_left) {
    return columns_left == 4 * LANES ? 2 : columns_left >= 3 * LANES ? 3 : columns_left / LANES;
}

// Make each strip of columns contiguous. Rows that are a power of two apart would evict each other from the cache.
static const float *to_strips(const float *right, int64_t depth, int64_t columns, float *strips) {
    for (int64_t column = 0, width; column < columns; column += width) {
        width = strip_width(columns - column) * LANES;
        for (int64_t k = 0; k < depth; k++)
            memcpy(strips + column * depth + k * width, right + k * columns + column, width * sizeof(float));
    }
    return strips;
}

INLINE void multiply_tile(const Product *p, int64_t row, int64_t column, int rows, int vectors) {
    const int64_t columns = p->columns, row_stride = p->left_row_stride, depth_stride = p->left_depth_stride;
    const float *left = p->left + row * row_stride, *right = p->right + column * (p->in_strips ? p->depth : 1);
    const int64_t right_stride = p->in_strips ? vectors * LANES : columns;
    const float *start = p->start + row * p->start_row_stride + column;
    float *out = p->out + row * columns + column;
    Floats sums[TILE_ROWS][3];
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = AT(start + r * p->start_row_stride + v * LANES);
    for (int64_t k = p->depth; k > 0; k--, left += depth_stride, right += right_stride)
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += left[r * row_stride] * AT(right + v * LANES);
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) AT(out + r * columns + v * LANES) = sums[r][v];
}

INLINE void multiply_strip(const Product *p, int64_t column, int vectors) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS) multiply_tile(p, row, column, TILE_ROWS, vectors);
    for (; row + 2 <= p->rows; row += 2) multiply_tile(p, row, column, 2, vectors);
    if (row < p->rows) multiply_tile(p, row, column, 1, vectors);
}

static void multiply(Product p) {
    for (int64_t column = 0, vectors; column < p.columns; column += vectors * LANES) {
        vectors = strip_width(p.columns - column);
        if (vectors == 3) multiply_strip(&p, column, 3);
        else if (vectors == 2) multiply_strip(&p, column, 2);
        else multiply_strip(&p, column, 1);
    }
}

// The recurrence

typedef struct {
    int64_t direction, count;
    int64_t first[BLOCK], lengths[BLOCK];  // first: the token at which this direction enters the sequence
} Block;

// Fill `block` with a task's sequences from `*next` on. Shards take turns, which evens out their work.
static int next_block(const Job *job, int64_t *next, Block *block) {
    for (block->count = 0; block->count < BLOCK && *next < job->sequences; *next += job->shards) {
        block->lengths[block->count] = job->lengths[*next];
        block->first[block->count++] = job->starts[*next] + block->direction * (job->lengths[*next] - 1);
    }
    return block->count > 0;
}

INLINE int64_t rows_at(const Block *block, int64_t step) {
    int64_t rows = block->count;
    while (block->lengths[rows - 1] <= step) rows--;
    return rows;
}

INLINE int64_t token_at(const Block *block, int64_t row, int64_t step) {
    return block->first[row] + (block->direction ? -step : step);
}

INLINE float *state_of(const Job *job, int64_t direction, int64_t token) {
    return job->states + (direction * job->tokens + token) * job->hidden;
}

INLINE float *gates_of(const Job *job, int64_t task) {
    return job->scratch + (task + 1) * task_size(job->hidden) - 3 * job->hidden;
}

INLINE float *strips_of(const Job *job, int64_t task, int copy) {
    return gates_of(job, task) - (copy + 1) * 3 * job->hidden * job->hidden;
}

INLINE void prefetch(const float *row, int64_t count) {
    for (int64_t j = 0; j < count; j += 16) __builtin_prefetch(row + j);
}

// A token's rows lie anywhere in tables larger than the fast caches, so each step asks for those of the next.
INLINE void prefetch_token(const Job *job, int64_t task, int64_t token) {
    const int64_t H = job->hidden, direction = task % 2, slot = (2 * job->word_of[token] + direction) * 3 * H;
    prefetch(job->projected + slot, 3 * H);
    if (job->d_projected) prefetch(job->d_projected + task / 2 * job->words * 6 * H + slot, 3 * H);
    if (job->states) prefetch(state_of(job, direction, token), H);
}

// The same for the sequence that takes this row in the next block. The backward pass enters it at the far end.
INLINE void prefetch_sequence(const Job *job, int64_t task, int64_t sequence, int backward) {
    if (sequence >= job->sequences || job->lengths[sequence] == 0) return;
    const int64_t H = job->hidden, direction = task % 2;
    const int64_t token = job->starts[sequence] + (direction != backward) * (job->lengths[sequence] - 1);
    const int64_t slot = (2 * (!backward * (task / 2) * job->pools + job->pool_of[token]) + direction) * H;
    prefetch_token(job, task, token);
    prefetch(job->pooled + slot, H);
    prefetch((backward ? job->d_winners : job->ties) + slot, H);
}

// (rows, 3 hidden): the state's part of the gates. The first step starts from zeros and needs no product.
static void recur(const Job *job, int64_t task, int64_t step, int64_t rows, const float *previous, float *out) {
    const int64_t H = job->hidden;
    const float *bias = job->biases + (2 * (task % 2) + 1) * 3 * H;
    multiply((Product){rows, step ? H : 0, 3 * H, previous, H, 1, strips_of(job, task, 0), bias, 0, out, 1});
}

// (3 hidden): a token's gates. Two loops of independent steps keep the processor busier than one of chained ones.
INLINE void open_gates(const float *input, float keep, const float *bias, const float *recurrent, int64_t H,
                       float *gates) {
    for (int64_t j = 0; j < 2 * H; j += LANES)
        AT(gates + j) = sigmoid(keep * AT(input + j) + AT(bias + j) + AT(recurrent + j));
    for (int64_t j = 2 * H; j < 3 * H; j += LANES) {
        Floats fresh = keep * AT(input + j) + AT(bias + j) + AT(gates + j - 2 * H) * AT(recurrent + j);
        AT(gates + j) = 2 * sigmoid(2 * fresh) - 1;  // tanh
    }
}

INLINE void pool(Floats state, float *best, float *ties) {
    Ints wins = (state > AT(best)) | (AT(ties) == 0) | (state != state);  // NaN wins, and so shows in the loss
    AT(ties) = choose(wins, all(1), choose(state == AT(best), AT(ties) + 1, AT(ties)));
    AT(best) = choose(wins, state, AT(best));
}

static void forward_task(const Job *job, int64_t task) {
    const int64_t H = job->hidden, direction = task % 2;
    const float *bias = job->biases + 2 * direction * 3 * H, *projected = job->projected + direction * 3 * H;
    float *current = job->scratch + task * scratch_size(H), *recurrent = current + BLOCK * H;
    float *gates = gates_of(job, task);
    to_strips(job->weights_t + direction * 3 * H * H, H, 3 * H, strips_of(job, task, 0));
    Block block = {.direction = direction};
    for (int64_t next = task / 2; next_block(job, &next, &block);) {
        memset(current, 0, block.count * H * sizeof(float));
        for (int64_t step = 0; step < block.lengths[0]; step++) {
            const int64_t rows = rows_at(&block, step);
            recur(job, task, step, rows, current, recurrent);
            for (int64_t row = 0; row < rows; row++) {
                const int64_t token = token_at(&block, row, step);
                const int64_t slot = (2 * (task / 2 * job->pools + job->pool_of[token]) + direction) * H;
                const float *input = projected + job->word_of[token] * 6 * H, keep = job->keep[token];
                float *state = current + row * H, *best = job->pooled + slot, *ties = job->ties + slot;
                float *saved = job->states ? state_of(job, direction, token) : state;
                if (step + 1 < block.lengths[row]) prefetch_token(job, task, token_at(&block, row, step + 1));
                else prefetch_sequence(job, task, next + row * job->shards, 0);
                open_gates(input, keep, bias, recurrent + row * 3 * H, H, gates);
                for (int64_t j = 0; j < H; j += LANES) {
                    Floats fresh = AT(gates + 2 * H + j), out = fresh + AT(gates + H + j) * (AT(state + j) - fresh);
                    AT(saved + j) = AT(state + j) = out;
                    pool(out, best + j, ties + j);
                }
            }
        }
    }
}

// Take one token's gradient back through its gates, which are computed again and were never stored.
// `recurrent` is replaced by its own gradient, and `carry` by what reaches `previous` past the gates.
INLINE void backward_token(const Job *job, int64_t task, int64_t token, const float *previous, float *recurrent,
                           float *carry) {
    const int64_t H = job->hidden, direction = task % 2, slot = (2 * job->word_of[token] + direction) * 3 * H;
    const float *input = job->projected + slot, *bias = job->biases + 2 * direction * 3 * H;
    const float *state = state_of(job, direction, token), keep = job->keep[token];
    const int64_t pool = (2 * job->pool_of[token] + direction) * H;
    const float *pooled = job->pooled + pool, *d_winner = job->d_winners + pool;
    float *d_input = job->d_projected ? job->d_projected + task / 2 * job->words * 6 * H + slot : NULL;
    float *d_bias = job->d_projected ? job->d_biases + task * 6 * H : NULL;
    Floats d_keep = {0};
    float *gates = gates_of(job, task);
    open_gates(input, keep, bias, recurrent, H, gates);
    for (int64_t j = 0; j < H; j += LANES) {
        const Floats reset = AT(gates + j), update = AT(gates + H + j), fresh = AT(gates + 2 * H + j);
        Floats d_out = AT(carry + j) + choose(AT(state + j) == AT(pooled + j), AT(d_winner + j), all(0));
        Floats d_fresh = d_out * (1 - update) * (1 - fresh * fresh);
        Floats d_gates[3] = {
            d_fresh * AT(recurrent + 2 * H + j) * reset * (1 - reset),
            d_out * (AT(previous + j) - fresh) * update * (1 - update),
            d_fresh,
        };
        AT(carry + j) = d_out * update;
        UNROLL for (int gate = 0; gate < 3; gate++) {
            const int64_t place = gate * H + j;
            Floats d_recurrent = d_gates[gate];
            if (gate == 2) d_recurrent *= reset;
            AT(recurrent + place) = d_recurrent;
            d_keep += d_gates[gate] * AT(input + place);
            if (d_input) {
                AT(d_input + place) += keep * d_gates[gate];
                AT(d_bias + place) += d_gates[gate];
                AT(d_bias + 3 * H + place) += d_recurrent;
            }
        }
    }
    if (job->d_keep) {
        float total = 0;
        for (int lane = 0; lane < LANES; lane++) total += d_keep[lane];
        job->d_keep[direction * job->tokens + token] = total;
    }
}

static void add_to_weights(const Job *job, int64_t task, int64_t steps, const float *previous, const float *d_gates) {
    const int64_t H = job->hidden;
    if (!job->d_projected) return;
    float *sums = job->d_weights_t + task * 3 * H * H;
    multiply((Product){H, steps, 3 * H, previous, 1, H, d_gates, sums, 3 * H, sums});
}

static void backward_task(const Job *job, int64_t task) {
    const int64_t H = job->hidden, direction = task % 2;
    to_strips(job->weights_t + direction * 3 * H * H, H, 3 * H, strips_of(job, task, 0));
    const float *weights = to_strips(job->weights + direction * 3 * H * H, 3 * H, H, strips_of(job, task, 1));
    float *carry = job->scratch + task * scratch_size(H);
    float *waiting_states = carry + BLOCK * H, *waiting_gates = waiting_states + (BLOCK + BACKLOG) * H;
    int64_t waiting = 0;
    Block block = {.direction = direction};
    for (int64_t next = task / 2; next_block(job, &next, &block);) {
        memset(carry, 0, block.count * H * sizeof(float));
        for (int64_t step = block.lengths[0] - 1; step >= 0; step--) {
            const int64_t rows = rows_at(&block, step);
            float *previous = waiting_states + waiting * H, *recurrent = waiting_gates + waiting * 3 * H;
            if (step == 0) memset(previous, 0, rows * H * sizeof(float));
            for (int64_t row = 0; step > 0 && row < rows; row++) {
                const float *state = state_of(job, direction, token_at(&block, row, step - 1));
                memcpy(previous + row * H, state, H * sizeof(float));
            }
            recur(job, task, step, rows, previous, recurrent);
            for (int64_t row = 0; row < rows; row++) {
                const int64_t token = token_at(&block, row, step);
                if (step > 1) prefetch(state_of(job, direction, token_at(&block, row, step - 2)), H);
                if (step > 0) prefetch_token(job, task, token_at(&block, row, step - 1));
                else prefetch_sequence(job, task, next + row * job->shards, 1);
                backward_token(job, task, token, previous + row * H, recurrent + row * 3 * H, carry + row * H);
            }
            if (step == 0) break;
            multiply((Product){rows, 3 * H, H, recurrent, 3 * H, 1, weights, carry, H, carry, 1});
            if ((waiting += rows) >= BACKLOG) {
                add_to_weights(job, task, waiting, waiting_states, waiting_gates);
                waiting = 0;
            }
        }
    }
    add_to_weights(job, task, waiting, waiting_states, waiting_gates);
}

// The entry points have the form that torch_parallel_for calls.

// Rows `begin` to `end` of a large product that starts from zeros, in pieces that fit the cache.
void multiply_rows(int64_t begin, int64_t end, const Product *whole) {
    for (int64_t row = begin; row < end; row += PIECE) {
        Product piece = *whole;
        piece.rows = end - row < PIECE ? end - row : PIECE;
        piece.out += row * whole->columns;
        piece.start = piece.out;
        piece.start_row_stride = whole->columns;
        memset(piece.out, 0, piece.rows * whole->columns * sizeof(float));
        for (int64_t k = 0; k < whole->depth; k += PIECE) {
            piece.depth = whole->depth - k < PIECE ? whole->depth - k : PIECE;
            piece.left = whole->left + row * whole->left_row_stride + k * whole->left_depth_stride;
            piece.right = whole->right + k * whole->columns;
            multiply(piece);
        }
    }
}

void forward(int64_t begin, int64_t end, const Job *job) {
    for (int64_t task = begin; task < end; task++) forward_task(job, task);
}

void backward(int64_t begin, int64_t end, const Job *job) {
    unsigned before = flush_subnormals();
    for (int64_t task = begin; task < end; task++) backward_task(job, task);
    restore_subnormals(before);
}
