// The rules of game/arena in C. They give the same states, events and entities as the Go ones.
#ifndef ARENA_H
#define ARENA_H

#include "tickmesh.h"

enum {
  MAX_PLAYERS = 64,
  METRE = 1024,
  SIZE = 20 * METRE,
  RADIUS = METRE * 5 / 8,
  MAX_HEALTH = 100,
  MAX_FRAGS = UINT16_MAX,
  MAX_PAST = 25,
  BULLETS_EACH = 8,
};
enum { KIND_PLAYER = 1, KIND_BULLET, KIND_HEALTH, KIND_CLOAK };
enum { FIELD_HEALTH, FIELD_FRAGS, FIELD_DEATHS, FIELD_TEAM, FIELD_CLOAKED };

typedef struct {
  int32_t x, y;
} point;

// Everything that movement reads and writes.
typedef struct {
  point pos, vel;
  tm_angle angle;
} body;

// The rates for one length of tick, each times TM_ONE.
typedef struct {
  int64_t speed, turn, grip;
} motion;

typedef struct {
  point pos, vel;
  uint16_t life; // ticks left, 0 for no bullet
} bullet;

typedef struct {
  point pos;
  uint16_t life; // ticks left, 0 for no item
  bool cloak;    // else health
} item;

typedef struct {
  body body;
  tm_seat seat;
  uint8_t team, health, spawns, shots;
  uint64_t team_key; // the hash of the team's name
  uint16_t frags, deaths;
  uint16_t reload, recharge, respawn, cloak; // ticks left
  item item;
  bullet bullets[BULLETS_EACH];
  point past[MAX_PAST]; // where it was at the end of tick t is at t % depth
} player;

struct tm_state {
  // These follow from the setup. Periods are in ticks.
  motion motion;
  int32_t frag_limit, bullet_speed;
  uint32_t last_tick, depth;
  uint16_t bullet_life, reload, recharge, respawn, cloak, item_life;

  uint32_t tick;
  tm_rand rand;
  size_t count;
  player players[MAX_PLAYERS]; // in seat order
};

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t clamp(int64_t v, int64_t low, int64_t high) { return v < low ? low : min(v, high); }

static inline point sub(point p, point q) { return (point){p.x - q.x, p.y - q.y}; }
static inline int64_t dot(point p, point q) { return (int64_t)p.x * q.x + (int64_t)p.y * q.y; }
static inline tm_vec vec(point p) { return (tm_vec){p.x, p.y, 0}; }
static inline bool in_field(point p) { return (uint32_t)p.x <= SIZE && (uint32_t)p.y <= SIZE; }

static inline bool sides_with(const player *p, const player *q) { return p == q || (p->team && p->team == q->team); }

// move.c
motion new_motion(tm_duration tick);
void move_body(const motion *m, body *b, tm_controls c);
void move_avatar(tm_entity *e, tm_controls c, tm_duration tick);

// combat.c
void fire(const tm_state *s, tm_step *t, player *p);
void beam(tm_state *s, tm_step *t, player *p, uint32_t rewind);
void fly_bullets_and_offer_items(tm_state *s, tm_step *t);

// encoding.c
const char *save(const tm_state *s, tm_writer *w);
const char *load(tm_state *s, tm_reader *r);
uint64_t xxhash64(tm_bytes b);

// view.c
void view(const tm_state *s, tm_view *v);

#endif
