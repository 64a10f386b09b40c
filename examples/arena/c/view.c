#include "arena.h"

// Each seat has a run of ids: its player, its item, and its bullets.
enum { IDS_EACH = 2 + BULLETS_EACH };

static void show_player(const tm_state *s, tm_view *v, const player *p) {
  tm_entity e = {
      .id = p->seat * IDS_EACH,
      .kind = KIND_PLAYER,
      .owner = p->seat,
      .pos = vec(p->body.pos),
      .vel = vec(p->body.vel),
      .angle = p->body.angle,
      .teleports = p->spawns,
      .priority = 3,
      .fields = {p->health, p->frags, p->deaths, p->team, p->cloak > 0},
      .avatar = true,
      .secret = p->cloak > 0,
  };
  for (const player *q = s->players; e.secret && q < s->players + s->count; q++) {
    if (sides_with(p, q)) tm_seats_add(&e.seen_by, q->seat);
  }
  tm_show(v, &e);
}

void view(const tm_state *s, tm_view *v) {
  tm_entity thing = {.kind = KIND_HEALTH, .owner = TM_NOBODY}, shot = {.kind = KIND_BULLET, .priority = 1};
  for (const player *p = s->players; p < s->players + s->count; p++) {
    show_player(s, v, p);
    if (p->item.life > 0) {
      thing.id = p->seat * IDS_EACH + 1;
      thing.kind = p->item.cloak ? KIND_CLOAK : KIND_HEALTH;
      thing.pos = vec(p->item.pos);
      thing.teleports = (uint8_t)p->deaths;
      tm_show(v, &thing);
    }
    for (uint32_t i = 0; i < BULLETS_EACH; i++) {
      if (p->bullets[i].life == 0) continue;
      shot.id = p->seat * IDS_EACH + 2 + i;
      shot.owner = p->seat;
      shot.pos = vec(p->bullets[i].pos);
      shot.vel = vec(p->bullets[i].vel);
      shot.teleports = (uint8_t)(p->shots - 1 - i) / BULLETS_EACH % 4; // how often this id has been used
      tm_show(v, &shot);
    }
  }
}
