#include "arena.h"

enum {
  BULLET_DAMAGE = 34,
  BEAM_RANGE = SIZE * 3 / 2,
  BEAM_DAMAGE = 50,
  ITEM_REACH = RADIUS + METRE / 2,
  ITEM_HEALTH = 50,
};

static const char *item_name(const item *it) { return it->cloak ? "cloak" : "health"; }

static point toward(tm_angle a, int64_t length) {
  return (point){(int32_t)(tm_cos(a) * length / TM_ONE), (int32_t)(tm_sin(a) * length / TM_ONE)};
}

void fire(const tm_state *s, tm_step *t, player *p) {
  p->bullets[p->shots++ % BULLETS_EACH] = (bullet){p->body.pos, toward(p->body.angle, s->bullet_speed), s->bullet_life};
  p->reload = s->reload;
  tm_emit(t, (tm_event){.kind = "shot", .seat = p->seat});
}

// Returns the first living enemy along a path, by the positions of rewind ticks ago.
static player *trace(tm_state *s, const player *shooter, point from, point path, uint32_t rewind) {
  const int64_t radius2 = (int64_t)RADIUS * RADIUS, length2 = dot(path, path);
  int64_t nearest = 0;
  player *first = NULL;
  for (player *q = s->players; q < s->players + s->count; q++) {
    if (q->health == 0 || sides_with(shooter, q)) continue;
    point to = sub(rewind > 0 ? q->past[(s->tick - rewind) % s->depth] : q->body.pos, from), beyond = sub(to, path);
    int64_t along = dot(to, path);
    if (along < 0 || (first && along >= nearest)) continue;
    int64_t across = dot(to, (point){-path.y, path.x});
    if (along >= length2 ? dot(beyond, beyond) <= radius2 : across * across <= radius2 * length2) {
      first = q;
      nearest = along;
    }
  }
  return first;
}

static void hurt(tm_state *s, tm_step *t, player *by, player *victim, uint8_t damage, const char *weapon) {
  tm_emit(t, (tm_event){.kind = "hit", .seat = victim->seat});
  victim->health -= (uint8_t)min(damage, victim->health);
  if (victim->health > 0) return;
  by->frags += by->frags < MAX_FRAGS;
  victim->deaths += victim->deaths < MAX_FRAGS;
  victim->body.vel = (point){0, 0};
  victim->cloak = 0;
  victim->respawn = s->respawn;
  point at = victim->body.pos;
  victim->item = (item){at, s->item_life, tm_rand_below(&s->rand, 3) == 0};
  tm_emitf(t, "death", victim->seat, "{\"by\":%d,\"weapon\":\"%s\"}", by->seat, weapon);
  tm_emitf(t, "drop", victim->seat, "{\"item\":\"%s\",\"x\":%d,\"y\":%d}", item_name(&victim->item), at.x, at.y);
}

void beam(tm_state *s, tm_step *t, player *p, uint32_t rewind) {
  if (p->health == 0 || p->recharge > 0) return;
  p->recharge = s->recharge;
  tm_emit(t, (tm_event){.kind = "beam", .seat = p->seat});
  player *victim = trace(s, p, p->body.pos, toward(p->body.angle, BEAM_RANGE), (uint32_t)min(rewind, s->depth));
  if (victim) hurt(s, t, p, victim, BEAM_DAMAGE, "beam");
}

static void fly_bullets(tm_state *s, tm_step *t, player *p) {
  for (bullet *b = p->bullets; b < p->bullets + BULLETS_EACH; b++) {
    if (b->life == 0) continue;
    player *victim = trace(s, p, b->pos, b->vel, 0);
    b->pos = (point){b->pos.x + b->vel.x, b->pos.y + b->vel.y};
    b->life--;
    if (victim) hurt(s, t, p, victim, BULLET_DAMAGE, "bullet");
    if (victim || !in_field(b->pos)) b->life = 0;
  }
}

// Ages an item, and gives it to the nearest living player in reach.
static void offer_item(tm_state *s, tm_step *t, item *it) {
  if (it->life == 0) return;
  it->life--;
  player *taker = NULL;
  int64_t nearest = ITEM_REACH * ITEM_REACH + 1;
  for (player *p = s->players; p < s->players + s->count; p++) {
    point to = sub(p->body.pos, it->pos);
    if (p->health > 0 && dot(to, to) < nearest) {
      taker = p;
      nearest = dot(to, to);
    }
  }
  if (!taker) return;
  if (it->cloak) {
    taker->cloak = s->cloak;
  } else {
    taker->health = (uint8_t)min(taker->health + ITEM_HEALTH, MAX_HEALTH);
  }
  it->life = 0;
  tm_emitf(t, "pickup", taker->seat, "{\"item\":\"%s\"}", item_name(it));
}

void fly_bullets_and_offer_items(tm_state *s, tm_step *t) {
  for (player *p = s->players; p < s->players + s->count; p++) {
    fly_bullets(s, t, p);
    offer_item(s, t, &p->item);
  }
}
