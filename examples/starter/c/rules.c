// The game: players race for a coin, and the first to collect ten wins.
#include "tickmesh.h"

enum {
  WIDTH = 800, // pixels
  HEIGHT = 600,
  SPEED = 300, // pixels a second
  REACH = 30,
  GOAL = 10,
  SEATS = 8,
};
enum { PLAYER = 1, COIN };

typedef struct {
  int32_t here;
  tm_vec pos;
  int32_t score;
} player;

// The bytes of this struct are the saved state, so keep pointers and padding out of it.
struct tm_state {
  tm_duration tick;
  tm_rand rand;
  tm_vec coin;
  uint32_t coins_taken;
  player players[SEATS];
};

static tm_vec anywhere(tm_state *s) {
  int32_t x = tm_rand_below(&s->rand, WIDTH);
  return (tm_vec){x, tm_rand_below(&s->rand, HEIGHT), 0};
}

static const char *init(tm_state *s, const tm_setup *setup) {
  s->tick = setup->tick;
  s->rand = setup->seed;
  s->coin = anywhere(s);
  return NULL;
}

static int32_t within(int32_t n, int32_t most) { return n < 0 ? 0 : n > most ? most : n; }

// Reads the controls' data as a direction, in two signed bytes.
static tm_vec walk(tm_vec pos, tm_controls c, tm_duration tick) {
  tm_vec way = {(int8_t)tm_byte(c.data, 0), (int8_t)tm_byte(c.data, 1), 0};
  pos = tm_vec_add(pos, tm_vec_with_len(way, (int32_t)(SPEED * tick / TM_SECOND)));
  return (tm_vec){within(pos.x, WIDTH), within(pos.y, HEIGHT), 0};
}

// Lets a browser predict its own player, with the same code as step.
static void move(tm_entity *e, tm_controls c, tm_duration tick) { e->pos = walk(e->pos, c, tick); }

static void step(tm_state *s, tm_step *t) {
  for (size_t i = 0; i < t->leave_count; i++) s->players[t->leaves[i]] = (player){0};
  for (size_t i = 0; i < t->join_count; i++) s->players[t->joins[i].seat] = (player){.here = 1, .pos = anywhere(s)};
  for (size_t i = 0; i < t->input_count && !t->over; i++) {
    const tm_input *in = &t->inputs[i];
    player *p = &s->players[in->seat];
    p->pos = walk(p->pos, in->controls, s->tick);
    if (tm_vec_dist(p->pos, s->coin) < REACH) {
      p->score++;
      s->coins_taken++;
      s->coin = anywhere(s);
    }
    if (p->score >= GOAL) {
      tm_emit(t, (tm_event){.kind = "victory", .seat = in->seat, .key = true});
      t->over = true;
    }
  }
}

// Lists what the page draws, in rising order of id.
static void view(const tm_state *s, tm_view *v) {
  for (int seat = 0; seat < SEATS; seat++) {
    const player *p = &s->players[seat];
    tm_entity e = {.id = seat, .kind = PLAYER, .owner = seat, .avatar = true, .pos = p->pos, .fields = {p->score}};
    if (p->here) tm_show(v, &e);
  }
  tm_show(v, &(tm_entity){.id = SEATS, .kind = COIN, .owner = TM_NOBODY, .pos = s->coin, .teleports = s->coins_taken});
}

// Change the version whenever you release other rules.
TM_GAME(.name = "starter", .version = "1", .max_players = SEATS, .init = init, .step = step, .view = view,
        .move = move);
