#include "arena.h"

enum { FORMAT = 1, PLAYER_SIZE = 29 };

// These write at p, and return where they ended. Asking for a player's room at once is faster than a write a field.
static uint8_t *put(uint8_t *p, const void *data, size_t size) { return (uint8_t *)memcpy(p, data, size) + size; }
static uint8_t *put_u16(uint8_t *p, uint16_t v) { return put(p, &v, 2); }
static uint8_t *put_point(uint8_t *p, point at) { return put_u16(put_u16(p, (uint16_t)at.x), (uint16_t)at.y); }

static point get_point(tm_reader *r) {
  uint32_t v = tm_get_u32(r);
  return (point){(int16_t)v, (int16_t)(v >> 16)};
}

static void save_player(const player *p, uint32_t depth, tm_writer *w) {
  uint8_t flying = 0, dropped = 0;
  for (int i = 0; i < BULLETS_EACH; i++) flying |= (p->bullets[i].life > 0) << i;
  if (p->item.life > 0) dropped = p->item.cloak ? KIND_CLOAK : KIND_HEALTH;
  size_t size = PLAYER_SIZE + 4 * depth + (p->team ? 8 : 0) + (dropped ? 6 : 0) + 10 * __builtin_popcount(flying);
  const uint8_t head[] = {(uint8_t)p->seat, p->team, p->health, p->spawns, p->shots, flying, dropped};
  const uint16_t counts[] = {p->body.angle, p->frags, p->deaths, p->reload, p->recharge, p->respawn, p->cloak};
  uint8_t *at = put(tm_extend(w, size), head, sizeof head);
  at = put(put_point(put_point(at, p->body.pos), p->body.vel), counts, sizeof counts);
  for (size_t i = 0; i < depth; i++) at = put_point(at, p->past[i]);
  if (p->team) at = put(at, &p->team_key, 8);
  if (dropped) at = put_u16(put_point(at, p->item.pos), p->item.life);
  for (const bullet *b = p->bullets; b < p->bullets + BULLETS_EACH; b++) {
    if (b->life > 0) at = put_u16(put_point(put_point(at, b->pos), b->vel), b->life);
  }
}

const char *save(const tm_state *s, tm_writer *w) {
  tm_put_u8(w, FORMAT);
  tm_put_u8(w, (uint8_t)s->count);
  tm_put_u32(w, s->tick);
  tm_put_u64(w, s->rand);
  for (size_t i = 0; i < s->count; i++) save_player(&s->players[i], s->depth, w);
  return NULL;
}

// Returns whether the player is a possible one.
static bool load_player(player *p, uint32_t depth, tm_reader *r) {
  p->seat = tm_get_u8(r);
  p->team = tm_get_u8(r);
  p->health = tm_get_u8(r);
  p->spawns = tm_get_u8(r);
  p->shots = tm_get_u8(r);
  uint8_t flying = tm_get_u8(r);
  uint8_t dropped = tm_get_u8(r);
  p->body.pos = get_point(r);
  p->body.vel = get_point(r);
  p->body.angle = tm_get_u16(r);
  p->frags = tm_get_u16(r);
  p->deaths = tm_get_u16(r);
  p->reload = tm_get_u16(r);
  p->recharge = tm_get_u16(r);
  p->respawn = tm_get_u16(r);
  p->cloak = tm_get_u16(r);
  bool valid = p->health <= MAX_HEALTH && in_field(p->body.pos);
  for (size_t i = 0; i < depth; i++) {
    p->past[i] = get_point(r);
    valid = valid && in_field(p->past[i]);
  }
  p->team_key = p->team ? tm_get_u64(r) : 0;
  p->item = (item){.cloak = dropped == KIND_CLOAK};
  if (dropped) {
    p->item.pos = get_point(r);
    p->item.life = tm_get_u16(r);
    valid = valid && p->item.life > 0 && in_field(p->item.pos) && (p->item.cloak || dropped == KIND_HEALTH);
  }
  for (int i = 0; i < BULLETS_EACH; i++) {
    bullet *b = &p->bullets[i];
    b->life = 0;
    if (!(flying >> i & 1)) continue;
    b->pos = get_point(r);
    b->vel = get_point(r);
    b->life = tm_get_u16(r);
    valid = valid && b->life > 0 && in_field(b->pos);
  }
  return valid;
}

const char *load(tm_state *s, tm_reader *saved) {
  tm_reader r = *saved; // a local one stays in registers
  uint8_t format = tm_get_u8(&r);
  size_t count = tm_get_u8(&r);
  if (format != FORMAT || count > MAX_PLAYERS) return "arena: the state has another format, or too many players";
  s->tick = tm_get_u32(&r);
  s->rand = tm_get_u64(&r);
  s->count = 0;
  bool valid = true;
  for (player *p = s->players; valid && p < s->players + count; p++) {
    valid = load_player(p, s->depth, &r) && (p == s->players || p->seat > p[-1].seat);
  }
  *saved = r;
  if (!valid) return "arena: a player is out of order, or has an impossible health, place, item or bullet";
  s->count = count;
  return NULL;
}
