/* dynaq_file.h: reads the bytes of a .dynaq file, for C99 and C++ hosts. MIT licence.
 *
 * The loaders in dynaq_load.h and dynaq_execution.h are built on it. It allocates nothing and
 * trusts nothing: any bytes are safe to pass. docs/files.md has the format.
 */
#ifndef DYNAQ_FILE_H
#define DYNAQ_FILE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dynaq.h"

#define DYNAQ_FORMAT_VERSION 2

/* Text from the start of a JSON value to the end of the header. `at` is NULL if there is none. */
typedef struct {
    const char *at, *end;
} dynaq_json;

typedef struct {
    dynaq_json header;
    const unsigned char *data; /* the arrays, end to end */
    size_t n_data;
    unsigned char *room; /* the host's memory that is still free, for copies of arrays */
    size_t n_room;
    dynaq_status status; /* the first thing that went wrong */
} dynaq_file;

typedef struct {
    const unsigned char *bytes; /* in the file, and so not aligned */
    size_t shape[4];            /* 1 for each axis that it lacks */
    size_t n_items, n_bytes;
} dynaq_array;

/* ---- SHA-256, as in FIPS 180-4 ---- */

static inline uint32_t dynaq_rotate(uint32_t word, int n) { return word >> n | word << (32 - n); }

static inline void dynaq_sha256_block(uint32_t *hash, const unsigned char *block) {
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2,
    };
    uint32_t w[64], v[8];
    int i, j;
    for (i = 0; i < 16; i++)
        for (w[i] = 0, j = 0; j < 4; j++) w[i] = w[i] << 8 | block[4 * i + j];
    for (; i < 64; i++) {
        const uint32_t a = w[i - 15], b = w[i - 2];
        w[i] = w[i - 16] + (dynaq_rotate(a, 7) ^ dynaq_rotate(a, 18) ^ a >> 3) + w[i - 7]
               + (dynaq_rotate(b, 17) ^ dynaq_rotate(b, 19) ^ b >> 10);
    }
    memcpy(v, hash, sizeof v);
    for (i = 0; i < 64; i++) {
        const uint32_t a = v[0], e = v[4];
        const uint32_t first = v[7] + ((e & v[5]) ^ (~e & v[6])) + constants[i] + w[i]
                               + (dynaq_rotate(e, 6) ^ dynaq_rotate(e, 11) ^ dynaq_rotate(e, 25));
        const uint32_t second = ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]))
                                + (dynaq_rotate(a, 2) ^ dynaq_rotate(a, 13) ^ dynaq_rotate(a, 22));
        for (j = 7; j > 0; j--) v[j] = v[j - 1];
        v[4] += first;
        v[0] = first + second;
    }
    for (i = 0; i < 8; i++) hash[i] += v[i];
}

static inline void dynaq_sha256(const unsigned char *bytes, size_t n, unsigned char *digest) {
    uint32_t hash[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                        0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    unsigned char tail[128] = {0};
    const size_t left = n % 64, n_tail = left < 56 ? 64 : 128;
    size_t i;
    for (i = 0; i < n - left; i += 64) dynaq_sha256_block(hash, bytes + i);
    memcpy(tail, bytes + i, left);
    tail[left] = 0x80;
    for (i = 0; i < 8; i++) tail[n_tail - 1 - i] = (unsigned char)((uint64_t)n * 8 >> 8 * i);
    for (i = 0; i < n_tail; i += 64) dynaq_sha256_block(hash, tail + i);
    for (i = 0; i < 32; i++) digest[i] = (unsigned char)(hash[i / 4] >> (24 - 8 * (i % 4)));
}

/* ---- JSON, as far as dynaq writes it ---- */

static inline int dynaq_json_starts(dynaq_json value, const char *text) {
    return value.at && (size_t)(value.end - value.at) >= strlen(text)
           && memcmp(value.at, text, strlen(text)) == 0;
}

/* Whether `value` is the string of the first `n` characters of `text`. */
static inline int dynaq_json_is(dynaq_json value, const char *text, size_t n) {
    return dynaq_json_starts(value, "\"") && (size_t)(value.end - value.at) >= n + 2
           && memcmp(value.at + 1, text, n) == 0 && value.at[n + 1] == '"';
}

/* The first item of a list, or key of an object. */
static inline dynaq_json dynaq_json_first(dynaq_json value) {
    const int has_items = dynaq_json_starts(value, "[") || dynaq_json_starts(value, "{");
    value.at = has_items && !dynaq_json_starts(value, "[]") ? value.at + 1 : NULL;
    return value;
}

/* What follows `value` within its list or object, in which keys and values take turns. */
static inline dynaq_json dynaq_json_next(dynaq_json value) {
    size_t depth = 0;
    int quoted = 0;
    while (value.at && value.at < value.end) {
        const char c = *value.at++;
        if (quoted && c == '\\' && value.at < value.end) value.at++;
        if (c == '"') quoted = !quoted;
        if (quoted) continue;
        if (c == '[' || c == '{') depth++;
        if ((c == ']' || c == '}') && depth-- == 0) break;
        if ((c == ',' || c == ':') && depth == 0) {
            while (dynaq_json_starts(value, " ")) value.at++;
            return value;
        }
    }
    value.at = NULL;
    return value;
}

/* The value at a path of keys, such as "settings.order.shares". */
static inline dynaq_json dynaq_json_find(dynaq_json value, const char *path) {
    while (*path) {
        const size_t n = strcspn(path, ".");
        value = dynaq_json_first(value);
        while (value.at && !dynaq_json_is(value, path, n))
            value = dynaq_json_next(dynaq_json_next(value));
        value = dynaq_json_next(value);
        path += n + (path[n] == '.');
    }
    return value;
}

/* True is 1, false is 0, and all else that is no number is NaN. */
static inline double dynaq_json_number(dynaq_json value) {
    /* strtod reads a point by the host's locale, so it is given digits and a power of ten. */
    char text[64], power[8] = {0}, *end;
    size_t n = 0, n_power = 0;
    long decimals = 0;
    int past_point = 0, past_e = 0;
    double number;
    if (dynaq_json_starts(value, "true")) return 1.0;
    if (dynaq_json_starts(value, "false")) return 0.0;
    for (; value.at && value.at < value.end && !strchr(",]}", *value.at); value.at++) {
        const char c = *value.at;
        if (!strchr("0123456789+-.e", c) || n == 40 || n_power == 5) return (double)NAN;
        if (past_e) power[n_power++] = c;
        else if (c == 'e') past_e = 1;
        else if (c == '.') past_point = 1;
        else text[n++] = c, decimals += past_point;
    }
    snprintf(text + n, sizeof text - n, "e%ld", strtol(power, NULL, 10) - decimals);
    number = strtod(text, &end);
    return *end ? (double)NAN : number;
}

/* ---- The file ----
 * Each call below records its first failure in `file->status`, and gives something harmless. So a
 * loader may read all that it wants, and look at the status before it uses any array. */

static inline int dynaq_require(dynaq_file *file, int condition, dynaq_status otherwise) {
    if (!condition && file->status == DYNAQ_OK) file->status = otherwise;
    return file->status == DYNAQ_OK;
}

/* Check a file's `bytes`, which must hold a saved `kind`. Arrays will be copied to `memory`, of
 * which as many bytes as the file has are always enough. Return whether all is well. */
static inline int dynaq_open(dynaq_file *file, const char *kind, const void *bytes, size_t n_bytes,
                             void *memory, size_t n_memory) {
    const unsigned char *start = (const unsigned char *)bytes;
    const uint32_t one = 1;
    unsigned char digest[32];
    uint32_t version, n_header;
    uint64_t size;
    memset(file, 0, sizeof *file);
    dynaq_require(file, *(const unsigned char *)&one, DYNAQ_UNSUPPORTED); /* little-endian */
    if (!dynaq_require(file, n_bytes >= 56 && !memcmp(start, "\211DYNAQ\r\n", 8), DYNAQ_DAMAGED))
        return 0;
    memcpy(&version, start + 8, 4);
    memcpy(&n_header, start + 12, 4);
    memcpy(&size, start + 16, 8);
    dynaq_sha256(start, n_bytes - 32, digest);
    dynaq_require(file, size == n_bytes && n_header <= n_bytes - 56, DYNAQ_DAMAGED);
    dynaq_require(file, !memcmp(digest, start + n_bytes - 32, 32), DYNAQ_DAMAGED);
    if (!dynaq_require(file, version == DYNAQ_FORMAT_VERSION, DYNAQ_OTHER_VERSION)) return 0;
    file->header.at = (const char *)start + 24;
    file->header.end = file->header.at + n_header;
    file->data = start + 24 + n_header;
    file->n_data = n_bytes - 56 - n_header;
    file->room = (unsigned char *)memory;
    file->n_room = n_memory;
    return dynaq_require(
        file, dynaq_json_is(dynaq_json_find(file->header, "kind"), kind, strlen(kind)),
        DYNAQ_UNSUPPORTED);
}

/* The setting at a path such as "order.shares". */
static inline dynaq_json dynaq_setting(const dynaq_file *file, const char *path) {
    return dynaq_json_find(dynaq_json_find(file->header, "settings"), path);
}

/* A setting that must be a number from `low` to `high`. */
static inline double dynaq_number(dynaq_file *file, const char *path, double low, double high) {
    const double number = dynaq_json_number(dynaq_setting(file, path));
    return dynaq_require(file, number >= low && number <= high, DYNAQ_DAMAGED) ? number : low;
}

/* Find the array of this name and NumPy type, such as "<f8". Return whether there is one. */
static inline int dynaq_find(const dynaq_file *file, const char *name, const char *type,
                             dynaq_array *array) {
    dynaq_json entry = dynaq_json_first(dynaq_json_find(file->header, "arrays"));
    size_t offset = 0;
    for (; entry.at; entry = dynaq_json_next(entry)) {
        const dynaq_json its_name = dynaq_json_first(entry), its_type = dynaq_json_next(its_name);
        const dynaq_json shape = dynaq_json_next(its_type);
        const double most = (double)(file->n_data - offset);
        dynaq_json axis = dynaq_json_first(shape);
        double n_items = 1.0, width;
        int i;
        if (!shape.at || shape.at - its_type.at < 5) return 0;
        width = its_type.at[3] - '0'; /* the 8 of "<f8" */
        for (i = 0; i < 4; i++, axis = dynaq_json_next(axis)) {
            const double length = axis.at ? dynaq_json_number(axis) : 1.0;
            if (!(length >= 0.0 && length <= (double)INT32_MAX)) return 0;
            array->shape[i] = (size_t)length;
            n_items *= (double)array->shape[i];
        }
        if (axis.at || width < 1.0 || n_items * width > most) return 0;
        array->bytes = file->data + offset;
        array->n_items = (size_t)n_items;
        array->n_bytes = (size_t)(n_items * width);
        if (dynaq_json_is(its_name, name, strlen(name)))
            return dynaq_json_is(its_type, type, strlen(type));
        offset += array->n_bytes;
    }
    return 0;
}

/* `n_bytes` of the host's memory, aligned for doubles; NULL on failure. Doubles that are taken in
 * turn lie end to end. */
static inline void *dynaq_take(dynaq_file *file, size_t n_bytes) {
    const size_t padding = (8 - (size_t)((uintptr_t)file->room % 8)) % 8;
    const int fits = file->room && padding <= file->n_room && n_bytes <= file->n_room - padding;
    if (!dynaq_require(file, fits, DYNAQ_NO_ROOM)) return NULL;
    file->room += padding + n_bytes;
    file->n_room -= padding + n_bytes;
    return file->room - n_bytes;
}

/* A copy, in the host's memory, of an array that must be there; NULL on failure. */
static inline void *dynaq_copy(dynaq_file *file, const char *name, const char *type,
                               dynaq_array *array) {
    void *copy = NULL;
    if (dynaq_require(file, dynaq_find(file, name, type, array), DYNAQ_DAMAGED))
        copy = dynaq_take(file, array->n_bytes);
    if (copy) return memcpy(copy, array->bytes, array->n_bytes);
    memset(array, 0, sizeof *array);
    return NULL;
}

/* A copy of doubles that must be finite and ascending, such as levels or bin edges. */
static inline const double *dynaq_copy_ascending(dynaq_file *file, const char *name, int32_t *n) {
    dynaq_array array;
    const double *values = (const double *)dynaq_copy(file, name, "<f8", &array);
    size_t i;
    dynaq_require(file, array.n_items == array.shape[0], DYNAQ_DAMAGED);
    for (i = 0; i < array.n_items; i++)
        dynaq_require(file, fabs(values[i]) <= DBL_MAX && (!i || values[i] > values[i - 1]),
                      DYNAQ_DAMAGED);
    *n = file->status == DYNAQ_OK ? (int32_t)array.n_items : 0;
    return values;
}

/* A copy of a policy's table, which must have `n_items` places among `n_levels` levels. */
static inline int32_t *dynaq_copy_actions(dynaq_file *file, double n_items, int32_t n_levels) {
    dynaq_array array;
    int32_t *actions = (int32_t *)dynaq_copy(file, "actions", "<i4", &array);
    size_t i;
    dynaq_require(file, (double)array.n_items == n_items && n_items > 0.0
                            && n_items <= (double)INT32_MAX, DYNAQ_DAMAGED);
    for (i = 0; i < array.n_items; i++)
        dynaq_require(file, actions[i] >= 0 && actions[i] < n_levels, DYNAQ_DAMAGED);
    return actions;
}

#endif
