#include "arena.h"

enum { BUTTON_FIRE = 1, MAX_SECONDS = 30 * 24 * 3600 };

static uint16_t ticks(int64_t milliseconds, tm_duration tick) {
  return (uint16_t)clamp((milliseconds * TM_MILLISECOND + tick / 2) / tick, 1, UINT16_MAX);
}

static const char *init(tm_state *s, const tm_setup *setup) {
  int64_t frags = 20, seconds = 0;
  const tm_option options[] = {{.name = "frags", .integer = &frags}, {.name = "seconds", .integer = &seconds}};
  const char *error = tm_decode_options(setup, options, 2);
  tm_duration tick = setup->tick;
  if (error) return error;
  if (frags < 0 || frags > MAX_FRAGS) return tm_errorf("options: \"frags\" must be 0 (no limit) to %d", MAX_FRAGS);
  if (seconds < 0 || seconds > MAX_SECONDS) {
    return tm_errorf("options: \"seconds\" must be 0 (no limit) to %d", MAX_SECONDS);
  }
  if (tick < TM_MILLISECOND || tick > TM_SECOND) return "arena needs a tick of 1ms to 1s";
  s->rand = setup->seed;
  s->motion = new_motion(tick);
  s->frag_limit = (int32_t)frags;
  s->last_tick = (uint32_t)((seconds * TM_SECOND + tick - 1) / tick);
  s->depth = (uint32_t)min(200 * TM_MILLISECOND / tick, MAX_PAST);
  s->bullet_speed = (int32_t)(tick * 20 * METRE / TM_SECOND);
  s->bullet_life = ticks(960, tick);
  s->reload = ticks(240, tick);
  s->recharge = ticks(800, tick);
  s->respawn = ticks(2000, tick);
  s->cloak = ticks(5000, tick);
  s->item_life = ticks(10000, tick);
  return NULL;
}

// Sets at to where a seat's player is, or would be.
static bool find(const tm_state *s, tm_seat seat, size_t *at) {
  for (*at = 0; *at < s->count && s->players[*at].seat < seat;) ++*at;
  return *at < s->count && s->players[*at].seat == seat;
}

static void spawn(tm_state *s, player *p) {
  p->body.pos.x = tm_rand_below(&s->rand, SIZE + 1);
  p->body.pos.y = tm_rand_below(&s->rand, SIZE + 1);
  p->body.vel = (point){0, 0};
  p->body.angle = (tm_angle)tm_rand_u64(&s->rand);
  p->health = MAX_HEALTH;
  p->spawns++;
  for (size_t i = 0; i < s->depth; i++) p->past[i] = p->body.pos;
}

// A team's number is its members', or else the lowest free.
static uint8_t team_number(const tm_state *s, uint64_t key) {
  tm_seats used = {0};
  for (const player *p = s->players; p < s->players + s->count; p++) {
    if (p->team && p->team_key == key) return p->team;
    tm_seats_add(&used, p->team);
  }
  uint8_t number = 1;
  while (tm_seats_has(&used, number)) number++;
  return number;
}

static void join(tm_state *s, const tm_join *j) {
  size_t i = 0;
  if (find(s, j->seat, &i) || j->seat >= TM_MAX_SEATS || s->count == MAX_PLAYERS) return;
  player p = {.seat = j->seat, .spawns = (uint8_t)s->tick};
  if (j->team.size > 0) {
    p.team_key = xxhash64(j->team);
    p.team = team_number(s, p.team_key);
  }
  spawn(s, &p);
  memmove(&s->players[i + 1], &s->players[i], (s->count++ - i) * sizeof p);
  s->players[i] = p;
}

static void count_down(uint16_t *ticks) { *ticks -= *ticks > 0; }

// Runs one player's timers and controls.
static void advance(tm_state *s, tm_step *t, player *p, tm_controls c) {
  if (s->depth > 0) p->past[(s->tick - 1) % s->depth] = p->body.pos;
  count_down(&p->reload);
  count_down(&p->recharge);
  count_down(&p->cloak);
  if (p->health == 0) {
    count_down(&p->respawn);
    if (p->respawn == 0) spawn(s, p);
    return;
  }
  move_body(&s->motion, &p->body, c);
  if (c.buttons & BUTTON_FIRE && p->reload == 0) fire(s, t, p);
}

// Ends the match if it is won. The leader has the most frags, then the fewest deaths, then the lowest seat.
static void judge(const tm_state *s, tm_step *t, bool finish) {
  const player *leader = NULL;
  for (const player *p = s->players; p < s->players + s->count; p++) {
    if (!leader || p->frags > leader->frags || (p->frags == leader->frags && p->deaths < leader->deaths)) leader = p;
  }
  int frags = leader ? leader->frags : 0;
  const char *reason = finish ? "finish" : NULL;
  if (s->last_tick > 0 && s->tick >= s->last_tick) reason = "time";
  if (s->frag_limit > 0 && frags >= s->frag_limit) reason = "frags";
  if (!reason) return;
  tm_emitf(t, "victory", leader ? leader->seat : TM_NOBODY, "{\"reason\":\"%s\",\"frags\":%d}", reason, frags);
  t->over = true;
}

static void step(tm_state *s, tm_step *t) {
  size_t at = 0;
  s->tick = t->tick;
  for (size_t i = 0; i < t->leave_count; i++) {
    if (find(s, t->leaves[i], &at)) memmove(&s->players[at], &s->players[at + 1], (--s->count - at) * sizeof(player));
  }
  for (size_t i = 0; i < t->join_count; i++) join(s, &t->joins[i]);
  size_t next = 0;
  for (player *p = s->players; p < s->players + s->count; p++) {
    while (next < t->input_count && t->inputs[next].seat < p->seat) next++;
    bool has_input = next < t->input_count && t->inputs[next].seat == p->seat;
    advance(s, t, p, has_input ? t->inputs[next].controls : (tm_controls){0});
  }
  bool finish = false;
  for (size_t i = 0; i < t->command_count; i++) {
    const tm_command *c = &t->commands[i];
    if (c->seat == TM_NOBODY) {
      finish = finish || tm_equals(c->data, "finish");
    } else if (find(s, c->seat, &at) && tm_equals(c->data, "\x01")) {
      beam(s, t, &s->players[at], c->rewind);
    }
  }
  fly_bullets_and_offer_items(s, t);
  judge(s, t, finish);
}

TM_GAME(.name = "arena-c", .version = "1", .max_players = MAX_PLAYERS, .init = init, .step = step, .save = save,
        .load = load, .view = view, .move = move_avatar, .reckoning = {.threshold = METRE / 4, .turn = 65536 / 24});
