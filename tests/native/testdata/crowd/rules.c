// Players walk, and each of their commands is a key event. A backend's command lets loose balls that bounce for ever.
#include "tickmesh.h"

enum { SEATS = 8, BALLS = 192, SIZE = 20000 };

typedef struct {
  int32_t x, y, dx, dy;
} ball;

typedef struct {
  int32_t here, words;
  tm_vec pos;
} player;

struct tm_state {
  int32_t count;
  ball balls[BALLS];
  player players[SEATS];
};

static tm_vec walk(tm_vec pos, tm_controls c) {
  return tm_vec_add(pos, (tm_vec){(int8_t)tm_byte(c.data, 0), (int8_t)tm_byte(c.data, 1), 0});
}

static void move(tm_entity *e, tm_controls c, tm_duration tick) {
  (void)tick;
  e->pos = walk(e->pos, c);
}

static void step(tm_state *s, tm_step *t) {
  for (size_t i = 0; i < t->join_count; i++) s->players[t->joins[i].seat] = (player){.here = 1};
  for (size_t i = 0; i < t->input_count; i++) {
    player *p = &s->players[t->inputs[i].seat];
    p->pos = walk(p->pos, t->inputs[i].controls);
  }
  for (size_t i = 0; i < t->command_count; i++) {
    const tm_command *c = &t->commands[i];
    if (c->seat != TM_NOBODY) {
      s->players[c->seat].words++;
      tm_emit(t, (tm_event){.kind = "message", .seat = c->seat, .key = true, .data = c->data});
      continue;
    }
    for (int n = s->count; n < BALLS; n++) s->balls[s->count++] = (ball){n * 100, n * 7919 % SIZE, 40 + n, 230 - n};
  }
  for (ball *b = s->balls; b < s->balls + s->count; b++) {
    if ((b->x += b->dx) < 0 || b->x > SIZE) b->dx = -b->dx;
    if ((b->y += b->dy) < 0 || b->y > SIZE) b->dy = -b->dy;
  }
}

static void view(const tm_state *s, tm_view *v) {
  for (int seat = 0; seat < SEATS; seat++) {
    const player *p = &s->players[seat];
    if (p->here)
      tm_show(v, &(tm_entity){.id = seat, .owner = seat, .avatar = true, .pos = p->pos, .fields = {p->words}});
  }
  for (int n = 0; n < s->count; n++) {
    const ball *b = &s->balls[n];
    tm_show(v, &(tm_entity){.id = SEATS + n, .owner = TM_NOBODY, .pos = {b->x, b->y, 0}, .vel = {b->dx, b->dy, 0}});
  }
}

TM_GAME(.name = "crowd", .version = "1", .max_players = SEATS, .step = step, .view = view, .move = move);
