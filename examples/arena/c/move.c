#include "arena.h"

enum { MAX_FORWARD = 50, MAX_SIDE = 40, RUN_SPEED = 6 * METRE, TURNS_RATE = 35 };

motion new_motion(tm_duration tick) {
  const tm_duration inertia = 150 * TM_MILLISECOND;
  int64_t t = clamp(tick, TM_MILLISECOND, TM_SECOND), one = TM_ONE;
  return (motion){
      .speed = RUN_SPEED * one / MAX_FORWARD * t / TM_SECOND,
      .turn = one * 256 * TURNS_RATE * t / TM_SECOND,
      .grip = min(one, 2 * t * one / (2 * inertia + t)), // close to 1 - exp(-t/inertia)
  };
}

// Moves along one axis, where push is the sticks' part in it, times TM_ONE.
static void slide(const motion *m, int32_t *pos, int32_t *vel, int64_t push) {
  int64_t want = (push * m->speed + (INT64_C(1) << 31)) >> 32;
  // Rounding away from zero lets the speed arrive, however short the tick.
  int64_t change = (want - *vel) * m->grip;
  if (change > 0) change += TM_ONE - 1;
  int64_t next = clamp((int64_t)*pos + *vel + (change >> 16), 0, SIZE);
  *vel = (int32_t)(next - *pos);
  *pos = (int32_t)next;
}

void move_body(const motion *m, body *b, tm_controls c) {
  int64_t forward = clamp((int8_t)tm_byte(c.data, 0), -MAX_FORWARD, MAX_FORWARD);
  int64_t side = clamp((int8_t)tm_byte(c.data, 1), -MAX_SIDE, MAX_SIDE);
  b->angle += (tm_angle)((int8_t)tm_byte(c.data, 2) * m->turn / TM_ONE);
  int64_t sine = tm_sin(b->angle), cosine = tm_cos(b->angle);
  slide(m, &b->pos.x, &b->vel.x, forward * cosine + side * sine);
  slide(m, &b->pos.y, &b->vel.y, forward * sine - side * cosine);
}

void move_avatar(tm_entity *e, tm_controls c, tm_duration tick) {
  if (e->fields[FIELD_HEALTH] <= 0) return;
  body b = {{e->pos.x, e->pos.y}, {e->vel.x, e->vel.y}, e->angle};
  motion m = new_motion(tick);
  move_body(&m, &b, c);
  e->pos = vec(b.pos);
  e->vel = vec(b.vel);
  e->angle = b.angle;
}
