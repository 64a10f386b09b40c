// The rules of a tickmesh game, in C11 or C++20, for wasm32-wasi. Apache-2.0.
//
//   #include "tickmesh.h"
//
//   struct tm_state { int32_t rope; };
//
//   static void step(tm_state *s, tm_step *t) {
//     for (size_t i = 0; i < t->input_count; i++)
//       if (t->inputs[i].controls.buttons & 1) s->rope += t->inputs[i].seat % 2 * 2 - 1;
//     if (abs(s->rope) >= 100) {
//       tm_emitf(t, "victory", TM_NOBODY, "%d", s->rope);
//       t->over = true;
//     }
//   }
//
//   TM_GAME(.name = "tug", .version = "1", .step = step);
//
// Any number of files may include this header, and one of them uses TM_GAME. It mirrors the Go package game. Every
// function that can fail returns NULL, or the text of its error. Names that end in _ are private.
#ifndef TICKMESH_H
#define TICKMESH_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// A game can use -Wpadded to find the holes in its own state.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpadded"

// ---- Basic types ----

// A player's slot in a zone, counted from 0. It is reused after its player has left.
typedef uint16_t tm_seat;
// A direction in 1/65536 of a circle, from the X axis toward the Y axis.
typedef uint16_t tm_angle;
// Nanoseconds.
typedef int64_t tm_duration;

#define TM_MILLISECOND INT64_C(1000000)
#define TM_SECOND INT64_C(1000000000)

enum {
  TM_NOBODY = 0xFFFF, // the seat of a backend's command, or of an event without a player
  TM_ONE = 1 << 16,   // 1 in fixed point
  TM_MAX_SEATS = 256,
  TM_MAX_ENTITIES = 1 << 14,
  TM_ENTITY_FIELDS = 6,
  TM_MAX_NUMBERS = 32,
  TM_MAX_TEXT = 64,
  TM_MAX_LEVEL = 256 << 10,
  TM_MAX_ZONES = 64,
  TM_MAX_CARRY = 1024,
};
#define TM_MAIN_ZONE "main"

// Bytes or UTF-8 text that belong to somebody else. They do not end in a zero, so print them with "%.*s".
typedef struct {
  const uint8_t *data;
  size_t size;
} tm_bytes;

static inline tm_bytes tm_bytes_of(const void *data, size_t size) {
  tm_bytes b = {(const uint8_t *)data, size};
  return b;
}

// The bytes of a C string. NULL is empty.
static inline tm_bytes tm_text(const char *text) { return tm_bytes_of(text, text ? strlen(text) : 0); }

static inline bool tm_equals(tm_bytes b, const char *text) {
  return b.size == strlen(text) && (b.size == 0 || memcmp(b.data, text, b.size) == 0);
}

// The byte at an index, or 0 past the end. Players' bytes can have any length.
static inline uint8_t tm_byte(tm_bytes b, size_t i) { return i < b.size ? b.data[i] : 0; }

// A set of seats.
typedef struct {
  uint8_t bits[TM_MAX_SEATS / 8];
} tm_seats;

static inline void tm_seats_add(tm_seats *s, tm_seat seat) {
  if (seat < TM_MAX_SEATS) s->bits[seat / 8] |= (uint8_t)(1U << seat % 8);
}

static inline bool tm_seats_has(const tm_seats *s, tm_seat seat) {
  return seat < TM_MAX_SEATS && (s->bits[seat / 8] >> seat % 8 & 1);
}

// ---- Failing ----

#ifdef __wasm__
__attribute__((import_module("tickmesh"), import_name("log"))) void tm_log_(const char *text, size_t size);
#define TM_EXPORT_(name) __attribute__((export_name(name)))
#else // for a game's own unit tests
static inline void tm_log_(const char *text, size_t size) { (void)fwrite(text, 1, size, stderr); }
#define TM_EXPORT_(name)
#endif

// Formats an error of up to 511 bytes. The next call overwrites it.
__attribute__((format(printf, 1, 2))) static inline const char *tm_errorf(const char *format, ...) {
  static char error[512];
  char text[sizeof error]; // an argument may be the last error
  va_list args;
  va_start(args, format);
  if (vsnprintf(text, sizeof text, format, args) < 0) text[0] = 0;
  va_end(args);
  return (const char *)memcpy(error, text, strlen(text) + 1);
}

// Ends the match as "panic", with this message and the names of the calling functions. A failed assert does too.
__attribute__((noreturn, cold)) static inline void tm_panic(const char *message) {
  tm_log_(message, strlen(message));
  __builtin_trap();
}

// ---- Writing and reading bytes ----

// A buffer that grows.
typedef struct {
  uint8_t *data;
  size_t size, room;
} tm_writer;

static inline void *tm_realloc_(void *old, size_t size) {
  void *memory = realloc(old, size);
  if (!memory) tm_panic("out of memory");
  return memory;
}

__attribute__((noinline, cold, unused)) static void tm_make_room_(tm_writer *w, size_t size) {
  if (size > SIZE_MAX / 4 - w->size) tm_panic("out of memory");
  w->room = (w->size + size) * 3 / 2 + 64;
  w->data = (uint8_t *)tm_realloc_(w->data, w->room);
}

// Appends size bytes, for the caller to fill. The pointer is valid until the next write.
static inline uint8_t *tm_extend(tm_writer *w, size_t size) {
  if (__builtin_expect(size >= w->room - w->size, 0)) tm_make_room_(w, size);
  w->size += size;
  return w->data + w->size - size;
}

static inline void tm_put(tm_writer *w, const void *data, size_t size) {
  if (size > 0) memcpy(tm_extend(w, size), data, size);
}

// Integers are little-endian, as WebAssembly is.
static inline void tm_put_u8(tm_writer *w, uint8_t v) { tm_put(w, &v, 1); }
static inline void tm_put_u16(tm_writer *w, uint16_t v) { tm_put(w, &v, 2); }
static inline void tm_put_u32(tm_writer *w, uint32_t v) { tm_put(w, &v, 4); }
static inline void tm_put_u64(tm_writer *w, uint64_t v) { tm_put(w, &v, 8); }

// Writes a 32-bit size, and then the bytes.
static inline void tm_put_bytes(tm_writer *w, tm_bytes b) {
  tm_put_u32(w, (uint32_t)b.size);
  tm_put(w, b.data, b.size);
}

// Reads what a writer wrote. Past the end it gives zeros and sets cut_short, so one check at the end is enough.
typedef struct {
  tm_bytes left;
  bool cut_short;
} tm_reader;

static inline tm_bytes tm_take(tm_reader *r, size_t size) {
  if (__builtin_expect(size > r->left.size, 0)) {
    r->cut_short = true;
    r->left.size = size = 0;
  }
  tm_bytes taken = {r->left.data, size};
  r->left = tm_bytes_of(r->left.data + size, r->left.size - size);
  return taken;
}

static inline void tm_get(tm_reader *r, void *into, size_t size) {
  tm_bytes b = tm_take(r, size);
  if (b.size == size && size > 0) {
    memcpy(into, b.data, size);
  } else {
    memset(into, 0, size);
  }
}

#define TM_GETTER_(name, type)                                                                                         \
  static inline type name(tm_reader *r) {                                                                              \
    type v;                                                                                                            \
    tm_get(r, &v, sizeof v);                                                                                           \
    return v;                                                                                                          \
  }
TM_GETTER_(tm_get_u8, uint8_t)
TM_GETTER_(tm_get_u16, uint16_t)
TM_GETTER_(tm_get_u32, uint32_t)
TM_GETTER_(tm_get_u64, uint64_t)

static inline tm_bytes tm_get_bytes(tm_reader *r) { return tm_take(r, tm_get_u32(r)); }

// ---- Numbers: the same results as in Go ----

// A vector in the game's own unit of length. A flat game leaves z at zero.
typedef struct {
  int32_t x, y, z;
} tm_vec;

// A source of random numbers (SplitMix64). Start it as setup->seed, and keep it in the state.
typedef uint64_t tm_rand;

static inline uint64_t tm_rand_u64(tm_rand *r) {
  uint64_t z = *r += 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
  z = (z ^ z >> 27) * 0x94D049BB133111EBU;
  return z ^ z >> 31;
}

// A number from 0 to n-1. It panics if n is not positive.
static inline int32_t tm_rand_below(tm_rand *r, int32_t n) {
  if (n <= 0) tm_panic("tm_rand_below needs a positive bound");
  uint64_t bits = tm_rand_u64(r);
  return (int32_t)(((bits >> 32) * (uint64_t)n + ((bits & UINT32_MAX) * (uint64_t)n >> 32)) >> 32);
}

// The sine, from -TM_ONE to TM_ONE.
static inline int32_t tm_sin(tm_angle a) {
  int64_t x = a % (1 << 15);
  x = (x > 1 << 14 ? (1 << 15) - x : x) << 16;
  int64_t xx = x * x >> 30;
  int64_t y = 85291978 - (4652626 * xx >> 30);
  y = 693522166 - (y * xx >> 30);
  y = 1686624005 - (y * xx >> 30);
  int32_t sine = (int32_t)(((y * x >> 30) + (1 << 13)) >> 14);
  return a >= 1 << 15 ? -sine : sine;
}

static inline int32_t tm_cos(tm_angle a) { return tm_sin((tm_angle)(a + (1 << 14))); }

// The shortest turn from b to a, which is negative if it is clockwise.
static inline int32_t tm_angle_sub(tm_angle a, tm_angle b) { return (int16_t)(a - b); }

// Nothing from here to tm_vec_limit overflows: a result that does not fit is the nearest one that does.
static inline int32_t tm_saturate_(int64_t n) {
  return n < INT32_MIN ? INT32_MIN : n > INT32_MAX ? INT32_MAX : (int32_t)n;
}

// a*b/c, rounded toward zero. With TM_ONE as b or c, it divides or multiplies fixed-point numbers.
static inline int32_t tm_mul_div(int32_t a, int32_t b, int32_t c) {
  if (c == 0) tm_panic("division by zero");
  return tm_saturate_((int64_t)a * b / c);
}

// The square root, rounded down.
static inline uint32_t tm_sqrt(uint64_t n) {
  uint64_t root = (uint64_t)__builtin_sqrt((double)n); // a guess, which the loops make exact
  while (root > UINT32_MAX || root * root > n) root--;
  while (root < UINT32_MAX && (root + 1) * (root + 1) <= n) root++;
  return (uint32_t)root;
}

// The direction of the point (x, y), or 0 at the origin.
static inline tm_angle tm_atan2(int32_t y, int32_t x) {
  static const int64_t terms[] = {8012205, 35991981, 79589467, 132299589, 227369854, 683549731};
  int64_t across = llabs(x), up = llabs(y), sum = 0;
  int64_t large = up > across ? up : across;
  if (large == 0) return 0;
  int64_t slope = ((across + up - large) << 30) / large;
  for (size_t i = 0; i < 6; i++) sum = terms[i] - (sum * (slope * slope >> 30) >> 30);
  int64_t a = ((sum * slope >> 30) + (1 << 15)) >> 16;
  if (up > across) a = (1 << 14) - a;
  if (x < 0) a = (1 << 15) - a;
  return (tm_angle)(y < 0 ? -a : a);
}

static inline tm_vec tm_vec_of_(int64_t x, int64_t y, int64_t z) {
  tm_vec v = {tm_saturate_(x), tm_saturate_(y), tm_saturate_(z)};
  return v;
}

static inline tm_vec tm_vec_add(tm_vec v, tm_vec w) {
  return tm_vec_of_((int64_t)v.x + w.x, (int64_t)v.y + w.y, (int64_t)v.z + w.z);
}

static inline tm_vec tm_vec_sub(tm_vec v, tm_vec w) {
  return tm_vec_of_((int64_t)v.x - w.x, (int64_t)v.y - w.y, (int64_t)v.z - w.z);
}

// v*num/den, as tm_mul_div does.
static inline tm_vec tm_vec_scale(tm_vec v, int32_t num, int32_t den) {
  return tm_vec_of_(tm_mul_div(v.x, num, den), tm_mul_div(v.y, num, den), tm_mul_div(v.z, num, den));
}

static inline int64_t tm_round_(int64_t n) { return (n + (n < 0 ? -TM_ONE / 2 : TM_ONE / 2)) / TM_ONE; }

// Turns v about the Z axis, and rounds to the nearest.
static inline tm_vec tm_vec_rotate(tm_vec v, tm_angle a) {
  int64_t sine = tm_sin(a), cosine = tm_cos(a);
  return tm_vec_of_(tm_round_(v.x * cosine - v.y * sine), tm_round_(v.x * sine + v.y * cosine), v.z);
}

// The flat vector that has a direction and a length.
static inline tm_vec tm_angle_vec(tm_angle a, int32_t length) { return tm_vec_rotate(tm_vec_of_(length, 0, 0), a); }

static inline tm_angle tm_vec_angle(tm_vec v) { return tm_atan2(v.y, v.x); }

static inline int64_t tm_vec_dot(tm_vec v, tm_vec w) {
  __int128_t sum = (__int128_t)v.x * w.x + (__int128_t)v.y * w.y + (__int128_t)v.z * w.z;
  return sum < INT64_MIN ? INT64_MIN : sum > INT64_MAX ? INT64_MAX : (int64_t)sum;
}

// The Z of the cross product. It is positive if the shortest turn from v to w is.
static inline int64_t tm_vec_cross(tm_vec v, tm_vec w) { return (int64_t)v.x * w.y - (int64_t)v.y * w.x; }

static inline uint64_t tm_square_(int32_t n) { return (uint64_t)((int64_t)n * n); }
static inline uint64_t tm_vec_square_(tm_vec v) { return tm_square_(v.x) + tm_square_(v.y) + tm_square_(v.z); }

// The length, and the distance between two points, rounded down.
static inline int32_t tm_vec_len(tm_vec v) { return tm_saturate_(tm_sqrt(tm_vec_square_(v))); }
static inline int32_t tm_vec_dist(tm_vec v, tm_vec w) { return tm_vec_len(tm_vec_sub(v, w)); }

static inline int64_t tm_part_(int32_t n, int32_t length, uint64_t whole) {
  int64_t size = tm_sqrt((uint64_t)((__uint128_t)tm_square_(n) * tm_square_(length) / whole));
  return (n < 0) != (length < 0) ? -size : size;
}

// The vector that has v's direction and a length, rounded toward zero. The zero vector stays as it is.
static inline tm_vec tm_vec_with_len(tm_vec v, int32_t length) {
  uint64_t whole = tm_vec_square_(v);
  if (whole == 0) return v;
  return tm_vec_of_(tm_part_(v.x, length, whole), tm_part_(v.y, length, whole), tm_part_(v.z, length, whole));
}

// v, shortened if it is longer than a length. A negative length counts as zero.
static inline tm_vec tm_vec_limit(tm_vec v, int32_t length) {
  if (length < 0) length = 0;
  return tm_vec_square_(v) > tm_square_(length) ? tm_vec_with_len(v, length) : v;
}

// ---- Setup ----

// A rectangle. The minimum is inclusive, and the maximum is exclusive.
typedef struct {
  int32_t min_x, min_y, max_x, max_y;
} tm_area;

static inline bool tm_area_contains(tm_area a, tm_vec p) {
  return p.x >= a.min_x && p.x < a.max_x && p.y >= a.min_y && p.y < a.max_y;
}

// One simulated space of a match that has many.
typedef struct {
  tm_bytes name;
  tm_area area;  // the part of the map that it covers, if any
  bool entrance; // players begin here
  // These three are as in match.create, whose values override them.
  tm_bytes mode;
  tm_duration tick;
  tm_bytes replication;
} tm_zone;

// What every copy of a zone's state starts from. The setup of init and of new_move stays valid for good.
typedef struct {
  uint64_t seed;
  tm_duration tick; // the length of a tick
  tm_bytes options; // the "options" of match.create, as JSON, or empty
  tm_bytes level;   // what the game's level function made
  // In a match of many zones: this zone's name, and all the zones, with only name, area and entrance set.
  tm_bytes zone;
  const tm_zone *zones;
  size_t zone_count;
} tm_setup;

// An option of the match, and where to put its value. Set one of the pointers.
typedef struct {
  const char *name;
  int64_t *integer; // may be written as 4.0, or as a string of digits
  double *number;
  bool *flag;
  char *text; // gets a C string
  size_t text_size;
  tm_bytes *json; // gets the value as it was written, such as an object for a JSON library
} tm_option;

static inline void tm_json_space_(tm_reader *r) {
  while (r->left.size > 0 && r->left.data[0] <= ' ') tm_take(r, 1);
}

// Takes one value, and the comma or colon after it. The host has checked the syntax.
static inline tm_bytes tm_json_value_(tm_reader *r) {
  tm_json_space_(r);
  size_t n = 0, depth = 0;
  for (bool quoted = false; n < r->left.size; n++) {
    uint8_t c = r->left.data[n];
    if (quoted) {
      n += c == '\\';
      quoted = c != '"';
    } else if (depth == 0 && (c <= ' ' || c == ',' || c == ':' || c == '}')) {
      break;
    } else {
      quoted = c == '"';
      depth += (size_t)((c == '{' || c == '[') - (c == '}' || c == ']'));
    }
  }
  tm_bytes value = tm_take(r, n);
  tm_json_space_(r);
  if (tm_byte(r->left, 0) == ',' || tm_byte(r->left, 0) == ':') tm_take(r, 1);
  return value;
}

// The code of the \u escape at an index, or 0.
static inline uint32_t tm_json_escape_(tm_bytes b, size_t i) {
  if (i + 6 > b.size || b.data[i] != '\\' || b.data[i + 1] != 'u') return 0;
  char digits[5] = {0};
  memcpy(digits, b.data + i + 2, 4);
  return (uint32_t)strtoul(digits, NULL, 16) & 0xFFFF;
}

// Unquotes a string. It fails if the text has a zero or does not fit.
static inline bool tm_json_text_(tm_bytes b, char *text, size_t size) {
  if (tm_byte(b, 0) != '"' || size == 0) return false;
  size_t n = 0;
  for (size_t i = 1; i + 1 < b.size; i++) {
    uint32_t c = b.data[i], more = 0;
    if (c == '\\' && b.data[i + 1] == 'u') {
      c = tm_json_escape_(b, i);
      i += 5;
      uint32_t low = tm_json_escape_(b, i + 1);
      if (c >> 10 == 0xD800 >> 10 && low >> 10 == 0xDC00 >> 10) {
        c = 0x10000 + ((c & 0x3FF) << 10 | (low & 0x3FF));
        i += 6;
      }
      if (c >> 11 == 0xD800 >> 11) c = 0xFFFD;
      more = (uint32_t)((c >= 0x80) + (c >= 0x800) + (c >= 0x10000));
    } else if (c == '\\') {
      c = b.data[++i];
      const char *letters = "bfnrt", *letter = c ? strchr(letters, (int)c) : NULL;
      if (letter) c = (uint8_t)("\b\f\n\r\t"[letter - letters]);
    }
    if (c == 0 || n + more + 1 >= size) return false;
    text[n++] = (char)(more ? 0xFF80U >> more | c >> 6 * more : c);
    while (more-- > 0) text[n++] = (char)(0x80 | (c >> 6 * more & 0x3F));
  }
  text[n] = 0;
  return true;
}

static inline bool tm_json_number_(tm_bytes b, double *number) {
  char digits[65] = {0}, *end = NULL;
  if (b.size == 0 || b.size >= sizeof digits) return false;
  memcpy(digits, b.data, b.size);
  *number = strtod(digits, &end);
  return *end == 0 && __builtin_isfinite(*number);
}

static inline bool tm_json_integer_(tm_bytes b, int64_t *integer) {
  bool quoted = b.size >= 2 && b.data[0] == '"';
  if (quoted) b = tm_bytes_of(b.data + 1, b.size - 2);
  size_t sign = tm_byte(b, 0) == '-', n = sign;
  uint64_t v = 0;
  for (; n < b.size && n < sign + 19 && b.data[n] >= '0' && b.data[n] <= '9'; n++) v = v * 10 + b.data[n] - '0';
  if (n == b.size) {
    *integer = (int64_t)(sign ? 0 - v : v);
    return n > sign && v <= (uint64_t)INT64_MAX + sign && (b.data[sign] != '0' || n == sign + 1);
  }
  // Past these limits, a float may have lost digits on its way here.
  double f = 0, limit = memchr(b.data, 'e', b.size) || memchr(b.data, 'E', b.size) ? 1e14 : 0x1p53;
  if (quoted || !tm_json_number_(b, &f) || f <= -limit || f >= limit) return false;
  *integer = (int64_t)f;
  return (double)*integer == f;
}

// Returns NULL, or what the value should have been.
static inline const char *tm_set_option_(const tm_option *o, tm_bytes value) {
  if (o->json) *o->json = value;
  if (o->flag) *o->flag = tm_equals(value, "true");
  if (o->flag && !*o->flag && !tm_equals(value, "false")) return "true or false";
  if (o->integer && !tm_json_integer_(value, o->integer)) return "an integer";
  if (o->number && !tm_json_number_(value, o->number)) return "a number";
  if (o->text && !tm_json_text_(value, o->text, o->text_size)) {
    return tm_errorf("a string of under %zu bytes", o->text_size);
  }
  return NULL;
}

// Fills the options that the match has, and leaves the others unchanged. Names ignore case, and null counts as left
// out. An unknown option is an error that names it.
static inline const char *tm_decode_options(const tm_setup *setup, const tm_option *options, size_t count) {
  tm_reader r = {setup->options, false};
  tm_json_space_(&r);
  if (r.left.size == 0) return NULL;
  tm_reader all = r;
  if (tm_equals(tm_json_value_(&all), "null")) return NULL;
  uint8_t first = tm_get_u8(&r);
  tm_json_space_(&r);
  if (first == '[' && tm_byte(r.left, 0) == ']') return NULL; // Lua's empty table
  if (first != '{') return "options: want a JSON object";
  for (tm_bytes key = tm_json_value_(&r); key.size > 0; key = tm_json_value_(&r)) {
    tm_bytes value = tm_json_value_(&r);
    char name[128];
    size_t i = tm_json_text_(key, name, sizeof name) ? 0 : count;
    while (i < count && strcasecmp(name, options[i].name) != 0) i++;
    if (i == count) return tm_errorf("options: unknown field %.*s", (int)key.size, (const char *)key.data);
    const char *want = tm_equals(value, "null") ? NULL : tm_set_option_(&options[i], value);
    if (want) return tm_errorf("options: \"%s\" must be %s", options[i].name, want);
  }
  return NULL;
}

// ---- A step ----

// The state of a player's controls. It holds until the player changes it.
typedef struct {
  uint32_t buttons; // one bit each
  tm_bytes data;    // sticks and aim, in the game's own encoding
} tm_controls;

typedef struct {
  tm_seat seat;
  tm_controls controls;
} tm_input;

// A player who enters the game.
typedef struct {
  tm_seat seat;
  tm_bytes player, team;
  tm_bytes data;    // the "data" of match.join, or what the player carries from another zone
  uint32_t visitor; // counts the match's players from 1, and stays with a player from zone to zone
  tm_bytes from;    // the zone that the player was in, if any
  bool turned_away; // the player is returning, because that zone was full
} tm_join;

// A one-off action, such as a shot or a purchase.
typedef struct {
  tm_seat seat;   // TM_NOBODY for a backend's
  bool key;       // the sender asks for a key event
  uint8_t rewind; // how many ticks in the past the sender was seeing the other players
  tm_bytes data;
} tm_command;

// Who may join a running match. TM_BACKFILL is TM_OPEN, and also asks the matchmaking queue for players.
typedef enum { TM_UNCHANGED, TM_OPEN, TM_CLOSED, TM_BACKFILL } tm_admission;

// A list that is being written.
typedef struct {
  tm_writer items_;
  uint32_t count_;
} tm_list_;

// The input of one tick, and the game's output. Apply leaves, then joins, then inputs and commands. Its arrays and
// bytes are valid only during the call. Players' bytes are untrusted: validate them.
typedef struct {
  uint32_t tick;
  const tm_seat *leaves;
  const tm_join *joins;
  const tm_input *inputs;     // one for each player, in seat order
  const tm_command *commands; // by seat; a backend's last
  const tm_seat *disconnects; // players whose connection was lost, and who keep their seats
  const tm_seat *reconnects;
  size_t leave_count, join_count, input_count, command_count, disconnect_count, reconnect_count;
  bool ending; // a backend has ended the match, so emit the result now

  bool over;              // set it to make this tick the last
  tm_admission admission; // set it to change who may join
  tm_list_ events_, transfers_, removals_;
} tm_step;

// Something that happened in a step.
typedef struct {
  const char *kind; // 1 to 64 of A-Z a-z 0-9 _ -
  tm_seat seat;     // whom it concerns, or TM_NOBODY
  tm_bytes data;
  bool key; // it is published once, when its tick is final; any other is shown at once, and may be undone
  // If either of these is not NULL, only those players get the event. That needs state replication.
  const tm_seats *to_seats;
  const tm_bytes *to_team;
} tm_event;

static inline tm_writer *tm_append_(tm_list_ *list) {
  list->count_++;
  return &list->items_;
}

// Adds an event to the tick. Like tm_send, tm_remove and tm_show, it copies what it is given.
__attribute__((always_inline)) static inline void tm_emit(tm_step *t, tm_event e) {
  static const tm_seats nobody = {{0}};
  tm_writer *w = tm_append_(&t->events_);
  tm_bytes kind = tm_text(e.kind);
  uint32_t sizes[] = {(uint32_t)kind.size, (uint32_t)e.data.size};
  uint8_t *at = tm_extend(w, 12 + kind.size + e.data.size);
  memcpy(at, &sizes[0], 4);
  if (kind.size > 0) memcpy(at + 4, kind.data, kind.size);
  at += 4 + kind.size;
  memcpy(at, &e.seat, 2);
  at[2] = e.key;
  memcpy(at + 3, &sizes[1], 4);
  if (e.data.size > 0) memcpy(at + 7, e.data.data, e.data.size);
  at[7 + e.data.size] = e.to_seats || e.to_team;
  if (!e.to_seats && !e.to_team) return;
  tm_put(w, e.to_seats ? e.to_seats : &nobody, sizeof nobody);
  tm_put_bytes(w, e.to_team ? *e.to_team : tm_text(NULL));
}

// Emits a key event for everybody, with data that is formatted as by printf.
__attribute__((format(printf, 4, 5))) static inline void tm_emitf(tm_step *t, const char *kind, tm_seat seat,
                                                                  const char *format, ...) {
  static tm_writer text;
  size_t size = 0;
  do {
    text.size = 0;
    tm_extend(&text, size);
    va_list args;
    va_start(args, format);
    size = (size_t)vsnprintf((char *)text.data, text.room, format, args);
    va_end(args);
  } while (size >= text.room);
  tm_event e = {kind, seat, {text.data, size}, true, NULL, NULL};
  tm_emit(t, e);
}

// Transfers a player to another zone, with up to TM_MAX_CARRY bytes. Take it out of the state now: no leave follows.
static inline void tm_send(tm_step *t, tm_seat seat, tm_bytes zone, tm_bytes carry) {
  tm_writer *w = tm_append_(&t->transfers_);
  tm_put_u16(w, seat);
  tm_put_bytes(w, zone);
  tm_put_bytes(w, carry);
}

// Takes a player out of the match, who is shown the reason. A later step has the seat in its leaves.
static inline void tm_remove(tm_step *t, tm_seat seat, const char *reason, bool ban) {
  tm_writer *w = tm_append_(&t->removals_);
  tm_put_u16(w, seat);
  tm_put_u8(w, ban);
  tm_put_bytes(w, tm_text(reason));
}

// ---- The entity view ----

// Up to TM_MAX_NUMBERS integers, after which there are zeros. A move function is always given that many.
typedef struct {
  int32_t *at;
  size_t count;
} tm_numbers;

// One object in the world, in integers. It has no padding, so a state can hold one whose pointers are NULL.
typedef struct {
  uint32_t id;
  uint16_t kind;
  tm_seat owner;        // or TM_NOBODY
  tm_vec pos, vel, acc; // dead reckoning adds acc to vel in each tick, and then vel to pos
  tm_angle angle;
  uint8_t teleports; // change it when the entity jumps, or its id is reused
  uint8_t priority;  // decides which entities go first when a packet is full
  int32_t fields[TM_ENTITY_FIELDS];
  bool avatar;     // the one entity that the owner's controls move
  bool everywhere; // exempt from the area of interest
  bool secret;     // hidden from spectators, and from every player who is not in seen_by
  uint8_t unused_;
  tm_seats seen_by;
  tm_numbers more;       // continues fields
  tm_numbers owner_only; // Extras.Private in Go: only the owner is sent these
  tm_bytes text;         // up to TM_MAX_TEXT bytes
} tm_entity;

static inline bool tm_visible_to(const tm_entity *e, tm_seat s) { return !e->secret || tm_seats_has(&e->seen_by, s); }

static inline bool tm_owned_by(const tm_entity *e, tm_seat s) { return e->owner == s && s != TM_NOBODY; }

static inline bool tm_avatar_of(const tm_entity *e, tm_seat s) { return e->avatar && tm_owned_by(e, s); }

static inline void tm_coast_(int32_t *pos, int32_t *vel, int32_t acc, uint32_t n) {
  *pos = (int32_t)((uint32_t)*pos + (uint32_t)*vel * n + (uint32_t)acc * (n * (n + 1) / 2));
  *vel = (int32_t)((uint32_t)*vel + (uint32_t)acc * n);
}

// Extrapolates an entity by n ticks of dead reckoning. It wraps around.
static inline void tm_coast(tm_entity *e, uint16_t n) {
  tm_coast_(&e->pos.x, &e->vel.x, e->acc.x, n);
  tm_coast_(&e->pos.y, &e->vel.y, e->acc.y, n);
  tm_coast_(&e->pos.z, &e->vel.z, e->acc.z, n);
}

// The part of a view that belongs to no entity, such as the score. Everybody gets it.
typedef struct {
  int32_t fields[TM_MAX_NUMBERS];
  char text[TM_MAX_TEXT + 1]; // a C string
} tm_globals;

typedef struct {
  tm_list_ entities_;
} tm_view;

enum { TM_ENTITY_HEAD_ = 72, TM_SEEN_BY_ = 8, TM_MORE_ = 16, TM_OWNER_ONLY_ = 32, TM_TEXT_ = 64 };

static inline void tm_put_numbers_(tm_writer *w, tm_numbers n) {
  while (n.count > 0 && n.at[n.count - 1] == 0) n.count--;
  tm_put_u32(w, (uint32_t)n.count);
  tm_put(w, n.at, 4 * n.count);
}

static inline void tm_put_entity_(tm_writer *w, const tm_entity *e) {
  uint64_t seen[4];
  memcpy(seen, &e->seen_by, sizeof seen);
  int flags = e->avatar | e->everywhere << 1 | e->secret << 2;
  flags |= (seen[0] | seen[1] | seen[2] | seen[3] ? TM_SEEN_BY_ : 0) | (e->text.size ? TM_TEXT_ : 0);
  flags |= (e->more.count ? TM_MORE_ : 0) | (e->owner_only.count ? TM_OWNER_ONLY_ : 0);
  uint8_t *at = tm_extend(w, TM_ENTITY_HEAD_ + 4);
  memcpy(at, e, TM_ENTITY_HEAD_);
  memcpy(at + TM_ENTITY_HEAD_, &flags, 4);
  if (flags < TM_SEEN_BY_) return;
  if (flags & TM_SEEN_BY_) tm_put(w, seen, sizeof seen);
  if (flags & TM_MORE_) tm_put_numbers_(w, e->more);
  if (flags & TM_OWNER_ONLY_) tm_put_numbers_(w, e->owner_only);
  if (flags & TM_TEXT_) tm_put_bytes(w, e->text);
}

// Adds an entity to the view. Add them in rising order of id.
static inline void tm_show(tm_view *v, const tm_entity *e) { tm_put_entity_(tm_append_(&v->entities_), e); }

// ---- The game ----

// The whole of a game at one tick. Define it as `struct tm_state { ... };`. It starts as zeros.
typedef struct tm_state tm_state;

// Where a zones function puts its result.
typedef struct {
  tm_list_ zones_;
} tm_layout;

static inline void tm_add_zone(tm_layout *layout, const tm_zone *z) {
  tm_writer *w = tm_append_(&layout->zones_);
  tm_put_bytes(w, z->name);
  tm_put(w, &z->area, sizeof z->area);
  tm_put_u8(w, z->entrance);
  tm_put_bytes(w, z->mode);
  tm_put_u64(w, (uint64_t)z->tick);
  tm_put_bytes(w, z->replication);
}

// The arguments of TM_GAME. Only name, version and step are required. C++ wants them in this order.
typedef struct {
  const char *name;     // 1 to 64 of A-Z a-z 0-9 _ -
  const char *version;  // change it whenever the rules or the state's layout do
  uint32_t max_players; // 0 means TM_MAX_SEATS

  // Makes the state at tick 0. Its error refuses the match.
  const char *(*init)(tm_state *, const tm_setup *);
  // Runs one tick. A rollback runs a tick again, so change nothing outside the state.
  void (*step)(tm_state *, tm_step *);
  // Without these two, the bytes of the struct are the saved state, so it must have no pointers and no padding.
  // load must replace everything that step changes. It fails if it reads too little or too much.
  const char *(*save)(const tm_state *, tm_writer *);
  const char *(*load)(tm_state *, tm_reader *);

  // Lists the entities, which lets clients draw the game, and lets the match use state replication.
  void (*view)(const tm_state *, tm_view *);
  void (*globals)(const tm_state *, tm_globals *);
  // Advances an avatar by one tick, as step would, for client-side prediction.
  void (*move)(tm_entity *, tm_controls, tm_duration tick);
  // Runs once before move, and may keep the level in a static variable for it. Its setup has no seed, and only the
  // public options. There is no state where it runs.
  const char *(*new_move)(const tm_setup *);
  // Writes a zone's static data, such as its walls, up to TM_MAX_LEVEL bytes. Every client is sent it.
  const char *(*level)(const tm_setup *, tm_writer *);
  // Lays out a match of many zones.
  const char *(*zones)(const tm_setup *, tm_layout *);
  // Returns NULL, or the reason why a player may not join.
  const char *(*admit)(const tm_state *, const tm_join *, const tm_join *seated, size_t seated_count);
  // Is load, for the state of a version in upgrades_from.
  const char *(*upgrade)(tm_state *, tm_bytes version, tm_reader *);

  const char *upgrades_from[16];  // the versions whose running matches match.upgrade may move to this one
  const char *public_options[16]; // the options that every client is sent
  struct {
    int32_t threshold; // the tolerated error of position, on any axis
    tm_angle turn;     // and of angle
    tm_duration heartbeat, horizon;
  } reckoning;
  struct {
    int32_t near, far;
  } interest;
} tm_game;

// Makes the program a module. With -DTM_CLIENT it is a client module, which has only move and new_move.
#define TM_GAME(...)                                                                                                   \
  static TM_CONST_ tm_game tm_game_ = {__VA_ARGS__};                                                                   \
  static tm_state tm_state_;                                                                                           \
  static tm_module_ tm_this_;                                                                                          \
  TM_EXPORT_("tm_buffer") void *tm_buffer(uint32_t size) {                                                             \
    return tm_this_.request = tm_realloc_(tm_this_.request, size + 1);                                                 \
  }                                                                                                                    \
  TM_EXPORT_("tm_call") void *tm_call(uint32_t call, uint32_t size) {                                                  \
    tm_reader r = tm_begin_(&tm_this_, size);                                                                          \
    return tm_end_(&tm_this_, tm_run_(&tm_this_, &tm_game_, &tm_state_, sizeof tm_state_, call, &r));                  \
  }                                                                                                                    \
  TM_CHECK_STATE_

// ---- The module interface: nothing below is for games ----

#ifdef __cplusplus
#define TM_CONST_ constexpr
#define TM_CHECK_STATE_                                                                                                \
  static_assert(tm_game_.save != nullptr || __is_trivially_copyable(tm_state), "this state needs save and load")
#else
#define TM_CONST_ const
#define TM_CHECK_STATE_ _Static_assert(1, "this takes the semicolon")
#endif

// These read the constant tm_game in place, so that the compiler calls its functions directly, and drops the rest.
#define TM_FOLDED_ __attribute__((always_inline)) static inline
// These stay out of line, so that the usual path keeps its values in registers.
#define TM_RARE_ __attribute__((noinline, unused)) static

#ifndef TM_CLIENT
#define TM_CLIENT 0
#elif !defined(__OPTIMIZE__)
#error "without optimization, a client module would hold all the rules"
#endif

typedef struct {
  void *request;
  tm_writer reply, leaves, joins, inputs, commands, disconnects, reconnects, zones, kept;
  tm_step step;
  tm_setup setup;
} tm_module_;

static inline tm_reader tm_begin_(tm_module_ *m, uint32_t size) {
  m->reply.size = 0;
  tm_put_u64(&m->reply, 0);
  tm_reader r = {tm_bytes_of(m->request, size), false};
  return r;
}

static inline void *tm_end_(tm_module_ *m, const char *error) {
  if (error) {
    m->reply.size = 8;
    tm_put(&m->reply, error, strlen(error));
  }
  uint32_t head[2] = {error != NULL, (uint32_t)m->reply.size - 8};
  return memcpy(m->reply.data, head, sizeof head);
}

// Reads the count of a list, and makes room for its items.
static inline void *tm_get_list_(tm_reader *r, tm_writer *room, size_t item_size, size_t *count) {
  *count = tm_get_u32(r);
  room->size = 0;
  return *count ? tm_extend(room, *count * item_size) : NULL;
}

// Moves a list into the reply.
TM_FOLDED_ void tm_put_list_(tm_writer *w, tm_list_ *list) {
  uint8_t *at = tm_extend(w, 4 + list->items_.size);
  memcpy(at, &list->count_, 4);
  if (list->count_) memcpy(at + 4, list->items_.data, list->items_.size);
  list->items_.size = list->count_ = 0;
}

static inline const tm_seat *tm_get_seats_(tm_reader *r, tm_writer *room, size_t *count) {
  tm_seat *seats = (tm_seat *)tm_get_list_(r, room, sizeof(tm_seat), count);
  for (size_t i = 0; i < *count; i++) seats[i] = tm_get_u16(r);
  return seats;
}

static inline void tm_get_controls_(tm_reader *r, tm_controls *c) {
  c->buttons = tm_get_u32(r);
  c->data = tm_get_bytes(r);
}

static inline void tm_get_join_(tm_reader *r, tm_join *j) {
  j->seat = tm_get_u16(r);
  j->player = tm_get_bytes(r);
  j->team = tm_get_bytes(r);
  j->data = tm_get_bytes(r);
  j->visitor = tm_get_u32(r);
  j->from = tm_get_bytes(r);
  j->turned_away = tm_get_u8(r);
}

static inline const tm_join *tm_get_joins_(tm_module_ *m, tm_reader *r, size_t *count) {
  tm_join *joins = (tm_join *)tm_get_list_(r, &m->joins, sizeof(tm_join), count);
  for (size_t i = 0; i < *count; i++) tm_get_join_(r, &joins[i]);
  return joins;
}

// Reads the lists before the inputs, and returns where they end.
TM_RARE_ const uint8_t *tm_get_arrivals_(tm_module_ *m, const uint8_t *at, const uint8_t *end) {
  tm_reader r = {{at, (size_t)(end - at)}, false};
  m->step.leaves = tm_get_seats_(&r, &m->leaves, &m->step.leave_count);
  m->step.joins = tm_get_joins_(m, &r, &m->step.join_count);
  return r.left.data;
}

// Reads the lists after the inputs.
TM_RARE_ void tm_get_rest_(tm_module_ *m, const uint8_t *at, const uint8_t *end) {
  tm_reader r = {{at, (size_t)(end - at)}, false};
  tm_step *t = &m->step;
  tm_command *commands = (tm_command *)tm_get_list_(&r, &m->commands, sizeof(tm_command), &t->command_count);
  for (size_t i = 0; i < t->command_count; i++) {
    commands[i].seat = tm_get_u16(&r);
    commands[i].key = tm_get_u8(&r);
    commands[i].rewind = tm_get_u8(&r);
    commands[i].data = tm_get_bytes(&r);
  }
  t->commands = commands;
  t->disconnects = tm_get_seats_(&r, &m->disconnects, &t->disconnect_count);
  t->reconnects = tm_get_seats_(&r, &m->reconnects, &t->reconnect_count);
}

TM_FOLDED_ uint32_t tm_u32_at_(const uint8_t *at) {
  uint32_t v;
  memcpy(&v, at, 4);
  return v;
}

// Most steps have nothing but inputs. The host has made the request, so those are read without checks.
TM_FOLDED_ tm_step *tm_get_step_(tm_module_ *m, tm_bytes request) {
  const uint8_t *at = request.data, *end = at + request.size;
  tm_step *t = &m->step;
  t->tick = tm_u32_at_(at);
  t->ending = at[4];
  t->over = false;
  t->admission = TM_UNCHANGED;
  t->leave_count = t->join_count = t->command_count = t->disconnect_count = t->reconnect_count = 0;
  at = tm_u32_at_(at + 5) | tm_u32_at_(at + 9) ? tm_get_arrivals_(m, at + 5, end) : at + 13;
  size_t count = t->input_count = tm_u32_at_(at);
  m->inputs.size = 0;
  tm_input *in = (tm_input *)tm_extend(&m->inputs, count * sizeof(tm_input));
  t->inputs = in;
  for (at += 4; count > 0; count--, in++) {
    uint32_t size = tm_u32_at_(at + 6);
    tm_input next = {(tm_seat)tm_u32_at_(at), {tm_u32_at_(at + 2), {at + 10, size}}};
    *in = next;
    at += 10 + size;
  }
  if (tm_u32_at_(at) | tm_u32_at_(at + 4) | tm_u32_at_(at + 8)) tm_get_rest_(m, at, end);
  return t;
}

TM_FOLDED_ void tm_put_outcome_(tm_writer *w, tm_step *t) {
  tm_put_u16(w, (uint16_t)(t->over | t->admission << 8));
  if (t->events_.count_ | t->transfers_.count_ | t->removals_.count_) {
    tm_put_list_(w, &t->events_);
    tm_put_list_(w, &t->transfers_);
    tm_put_list_(w, &t->removals_);
  } else {
    memset(tm_extend(w, 12), 0, 12);
  }
}

// Reads a setup. One that the game may keep points into a copy of the request.
static inline const tm_setup *tm_get_setup_(tm_module_ *m, tm_reader *r, bool keep) {
  static tm_module_ passing;
  if (keep) {
    m->kept.data = (uint8_t *)tm_realloc_(m->kept.data, r->left.size + 1);
    r->left.data = (const uint8_t *)memcpy(m->kept.data, r->left.data, r->left.size);
  } else {
    m = &passing;
  }
  tm_setup *s = &m->setup;
  s->seed = tm_get_u64(r);
  s->tick = (tm_duration)tm_get_u64(r);
  s->options = tm_get_bytes(r);
  s->level = tm_get_bytes(r);
  s->zone = tm_get_bytes(r);
  tm_zone *zones = (tm_zone *)tm_get_list_(r, &m->zones, sizeof(tm_zone), &s->zone_count);
  for (size_t i = 0; i < s->zone_count; i++) {
    zones[i].name = tm_get_bytes(r);
    tm_get(r, &zones[i].area, sizeof(tm_area));
    zones[i].entrance = tm_get_u8(r);
    zones[i].mode = tm_get_bytes(r);
    zones[i].tick = (tm_duration)tm_get_u64(r);
    zones[i].replication = tm_get_bytes(r);
  }
  s->zones = zones;
  return s;
}

static inline tm_numbers tm_get_numbers_(tm_reader *r, bool present, int32_t *room) {
  size_t count = present ? tm_get_u32(r) : 0;
  if (count > TM_MAX_NUMBERS) tm_panic("an entity has too many numbers");
  tm_get(r, room, 4 * count);
  tm_numbers n = {room, TM_MAX_NUMBERS};
  return n;
}

static inline void tm_move_(tm_writer *w, tm_reader *r, void (*move)(tm_entity *, tm_controls, tm_duration)) {
  int32_t more[TM_MAX_NUMBERS] = {0}, owner_only[TM_MAX_NUMBERS] = {0};
  tm_entity e;
  memset(&e, 0, sizeof e);
  tm_get(r, &e, TM_ENTITY_HEAD_);
  uint32_t flags = tm_get_u32(r);
  e.avatar = flags & 1;
  e.everywhere = flags & 2;
  e.secret = flags & 4;
  if (flags & TM_SEEN_BY_) tm_get(r, &e.seen_by, sizeof e.seen_by);
  e.more = tm_get_numbers_(r, flags & TM_MORE_, more);
  e.owner_only = tm_get_numbers_(r, flags & TM_OWNER_ONLY_, owner_only);
  if (flags & TM_TEXT_) e.text = tm_get_bytes(r);
  tm_controls controls;
  tm_get_controls_(r, &controls);
  move(&e, controls, (tm_duration)tm_get_u64(r));
  tm_put_entity_(w, &e);
}

TM_FOLDED_ void tm_put_names_(tm_writer *w, const char *const names[16]) {
  tm_list_ list = {{NULL, 0, 0}, 0};
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; i++) {
    if (names[i]) tm_put_bytes(tm_append_(&list), tm_text(names[i]));
  }
  tm_put_list_(w, &list);
  free(list.items_.data);
}

TM_FOLDED_ void tm_describe_(tm_writer *w, const tm_game *g) {
  if (!g->step || !g->save != !g->load || (g->new_move && !g->move)) {
    tm_panic("TM_GAME needs step, save together with load, and move if it has new_move");
  }
  int features = 1 | !!g->view << 1 | !!g->globals << 2 | !!g->admit << 3 | !!g->upgrade << 4 | !!g->level << 5;
  features = TM_CLIENT ? 0 : features | !!g->zones << 6;
  tm_put_u32(w, 1);
  tm_put_u32(w, (uint32_t)(features | (g->new_move ? 256 : !!g->move << 7)));
  tm_put_bytes(w, tm_text(g->name));
  tm_put_bytes(w, tm_text(g->version));
  tm_put_u32(w, g->max_players);
  tm_put_u32(w, (uint32_t)g->reckoning.threshold);
  tm_put_u16(w, g->reckoning.turn);
  tm_put_u64(w, (uint64_t)g->reckoning.heartbeat);
  tm_put_u64(w, (uint64_t)g->reckoning.horizon);
  tm_put_u32(w, (uint32_t)g->interest.near);
  tm_put_u32(w, (uint32_t)g->interest.far);
  tm_put_names_(w, g->public_options);
  tm_put_names_(w, g->upgrades_from);
}

static inline const char *tm_loaded_(const char *error, const tm_reader *r) {
  if (r->cut_short) return "the state is cut short";
  return error || r->left.size == 0 ? error : "the state is too long";
}

// The cases are the calls of the module interface.
TM_FOLDED_ const char *tm_run_(tm_module_ *m, const tm_game *g, tm_state *state, size_t state_size, uint32_t call,
                               tm_reader *r) {
  tm_writer *w = &m->reply;
  if (call == 0) {
    tm_describe_(w, g);
  } else if (call == 11 && g->new_move) {
    return g->new_move(tm_get_setup_(m, r, true));
  } else if (call == 12 && g->move) {
    tm_move_(w, r, g->move);
  } else if (TM_CLIENT) {
    tm_panic("a client module can only move");
  } else if (call == 4) {
    g->step(state, tm_get_step_(m, r->left));
    tm_put_outcome_(w, &m->step);
  } else if (call == 5) {
    if (g->save) return g->save(state, w);
    tm_put(w, state, state_size);
  } else if (call == 6) {
    if (g->load) return tm_loaded_(g->load(state, r), r);
    tm_get(r, state, state_size);
    return tm_loaded_(NULL, r);
  } else if (call == 8 && g->view) {
    tm_put_u32(w, 0);
    tm_view view = {{*w, 0}};
    g->view(state, &view);
    *w = view.entities_.items_;
    memcpy(w->data + 8, &view.entities_.count_, 4);
  } else if (call == 9 && g->globals) {
    tm_globals globals = {{0}, {0}};
    g->globals(state, &globals);
    tm_numbers fields = {globals.fields, TM_MAX_NUMBERS};
    tm_put_numbers_(w, fields);
    globals.text[TM_MAX_TEXT] = 0;
    tm_put_bytes(w, tm_text(globals.text));
  } else if (call == 3) {
    return g->init ? g->init(state, tm_get_setup_(m, r, true)) : NULL;
  } else if (call == 1 && g->zones) {
    tm_layout layout = {{{NULL, 0, 0}, 0}};
    const char *error = g->zones(tm_get_setup_(m, r, false), &layout);
    tm_put_list_(w, &layout.zones_);
    free(layout.zones_.items_.data);
    return error;
  } else if (call == 2 && g->level) {
    return g->level(tm_get_setup_(m, r, false), w);
  } else if (call == 7 && g->upgrade) {
    tm_bytes version = tm_get_bytes(r);
    tm_reader old = {tm_get_bytes(r), false};
    return tm_loaded_(g->upgrade(state, version, &old), &old);
  } else if (call == 10 && g->admit) {
    tm_join join;
    tm_get_join_(r, &join);
    size_t count = 0;
    const tm_join *seated = tm_get_joins_(m, r, &count);
    return g->admit(state, &join, seated, count);
  } else {
    tm_panic("the host made a call that this module does not have");
  }
  return NULL;
}

#pragma GCC diagnostic pop
#endif
