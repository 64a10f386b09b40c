// Uses every part of the header. Its state is the last setup or step that it was given, encoded again field by field.
#include "tickmesh.h"

struct tm_state {
  const tm_setup *setup; // until the first step, to show that it stays valid
  tm_writer seen;
};

static void put_setup(tm_writer *w, const tm_setup *s) {
  tm_put_u64(w, s->seed);
  tm_put_u64(w, (uint64_t)s->tick);
  tm_put_bytes(w, s->options);
  tm_put_bytes(w, s->level);
  tm_put_bytes(w, s->zone);
  tm_put_u32(w, s->zone_count);
  for (const tm_zone *z = s->zones; z < s->zones + s->zone_count; z++) {
    const int32_t area[] = {z->area.min_x, z->area.min_y, z->area.max_x, z->area.max_y};
    tm_put_bytes(w, z->name);
    tm_put(w, area, sizeof area);
    tm_put_u8(w, z->entrance);
    tm_put_bytes(w, z->mode);
    tm_put_u64(w, (uint64_t)z->tick);
    tm_put_bytes(w, z->replication);
  }
}

static void put_seats(tm_writer *w, const tm_seat *seats, size_t count) {
  tm_put_u32(w, count);
  tm_put(w, seats, 2 * count);
}

static void put_step(tm_writer *w, const tm_step *t) {
  tm_put_u32(w, t->tick);
  tm_put_u8(w, t->ending);
  put_seats(w, t->leaves, t->leave_count);
  tm_put_u32(w, t->join_count);
  for (const tm_join *j = t->joins; j < t->joins + t->join_count; j++) {
    tm_put_u16(w, j->seat);
    tm_put_bytes(w, j->player);
    tm_put_bytes(w, j->team);
    tm_put_bytes(w, j->data);
    tm_put_u32(w, j->visitor);
    tm_put_bytes(w, j->from);
    tm_put_u8(w, j->turned_away);
  }
  tm_put_u32(w, t->input_count);
  for (const tm_input *in = t->inputs; in < t->inputs + t->input_count; in++) {
    tm_put_u16(w, in->seat);
    tm_put_u32(w, in->controls.buttons);
    tm_put_bytes(w, in->controls.data);
  }
  tm_put_u32(w, t->command_count);
  for (const tm_command *c = t->commands; c < t->commands + t->command_count; c++) {
    tm_put_u16(w, c->seat);
    tm_put_u8(w, c->key);
    tm_put_u8(w, c->rewind);
    tm_put_bytes(w, c->data);
  }
  put_seats(w, t->disconnects, t->disconnect_count);
  put_seats(w, t->reconnects, t->reconnect_count);
}

static void calculate(tm_step *t, tm_bytes question) {
  static tm_writer w;
  tm_reader r = {question, false};
  tm_vec u, v;
  tm_get(&r, &u, sizeof u);
  tm_get(&r, &v, sizeof v);
  int32_t n = (int32_t)tm_get_u32(&r), d = (int32_t)tm_get_u32(&r);
  tm_angle a = tm_get_u16(&r);
  tm_rand rand = tm_get_u64(&r);
  tm_area area = {v.x, v.y, v.z, n};
  const tm_vec vectors[] = {tm_vec_add(u, v),   tm_vec_sub(u, v),    tm_vec_scale(u, n, d), tm_vec_with_len(u, n),
                            tm_vec_limit(u, n), tm_vec_rotate(u, a), tm_angle_vec(a, n)};
  int64_t numbers[] = {
      tm_vec_dot(u, v),         tm_vec_cross(u, v), tm_vec_len(u), tm_vec_dist(u, v), tm_vec_angle(u),
      tm_mul_div(v.x, n, d),    tm_sqrt(rand),      tm_sin(a),     tm_cos(a),         tm_angle_sub(a, (tm_angle)n),
      tm_area_contains(area, u)};
  w.size = 0;
  tm_put(&w, vectors, sizeof vectors);
  tm_put(&w, numbers, sizeof numbers);
  tm_put_u64(&w, tm_rand_u64(&rand));
  tm_put_u32(&w, (uint32_t)tm_rand_below(&rand, d & INT32_MAX));
  tm_event answer = {.kind = "answer", .data = tm_bytes_of(w.data, w.size)};
  tm_emit(t, answer);
}

__attribute__((noinline)) static void explode(uint32_t tick) { tm_panic(tm_errorf("boom at %u", tick)); }

static void finish(tm_step *t) {
  tm_seats seats = {{0}};
  tm_seats_add(&seats, 1);
  tm_seats_add(&seats, 255);
  tm_seats_add(&seats, TM_NOBODY);
  tm_bytes team = tm_text("red");
  tm_event hand = {.kind = "hand", .seat = 2, .data = tm_text("ace"), .to_seats = &seats};
  tm_event chat = {.kind = "chat", .seat = 3, .data = tm_text("hi"), .key = true, .to_team = &team};
  tm_emitf(t, "result", TM_NOBODY, "%0500d", 7);
  tm_emit(t, hand);
  tm_emit(t, chat);
  tm_send(t, 4, tm_text("cave"), tm_text("sword"));
  tm_remove(t, 5, "idle", true);
  t->admission = TM_BACKFILL;
  t->over = true;
}

static void step(tm_state *s, tm_step *t) {
  s->setup = NULL;
  s->seen.size = 0;
  put_step(&s->seen, t);
  if (t->ending) finish(t);
  if (t->tick == 13) explode(t->tick);
  if (t->tick == 14) calculate(t, t->commands[0].data);
}

static const char *init(tm_state *s, const tm_setup *setup) {
  s->setup = setup;
  return tm_equals(setup->zone, "refuse") ? "refused" : NULL;
}

static const char *save(const tm_state *s, tm_writer *w) {
  if (s->setup) put_setup(w, s->setup);
  tm_put(w, s->seen.data, s->seen.size);
  return NULL;
}

// It takes exactly three bytes.
static const char *load(tm_state *s, tm_reader *r) {
  s->setup = NULL;
  s->seen.size = 0;
  tm_get(r, tm_extend(&s->seen, 3), 3);
  return NULL;
}

static const char *upgrade(tm_state *s, tm_bytes version, tm_reader *r) {
  load(s, r);
  tm_put(&s->seen, version.data, version.size);
  return NULL;
}

static void view(const tm_state *s, tm_view *v) {
  (void)s;
  int32_t more[] = {19, 0, -20, 0}, owner_only[] = {21};
  tm_entity plain = {.owner = TM_NOBODY, .everywhere = true};
  tm_entity full = {.id = 1,
                    .kind = 2,
                    .owner = 3,
                    .pos = {4, 5, 6},
                    .vel = {7, 8, 9},
                    .acc = {10, 11, -12},
                    .angle = 65000,
                    .teleports = 14,
                    .priority = 215,
                    .fields = {16, 0, 0, 0, 17, -18},
                    .avatar = true,
                    .secret = true,
                    .more = {more, 4},
                    .owner_only = {owner_only, 1},
                    .text = tm_text("ada")};
  tm_seats_add(&full.seen_by, 200);
  tm_show(v, &plain);
  tm_show(v, &full);
}

static void globals(const tm_state *s, tm_globals *g) {
  (void)s;
  g->fields[1] = 22;
  (void)snprintf(g->text, sizeof g->text, "overtime");
}

static const char *admit(const tm_state *s, const tm_join *j, const tm_join *seated, size_t count) {
  (void)s;
  if (count == 0) return NULL;
  tm_bytes last = seated[count - 1].player;
  return tm_errorf("%.*s after %.*s", (int)j->player.size, j->player.data, (int)last.size, last.data);
}

static const char *zones(const tm_setup *setup, tm_layout *layout) {
  for (size_t i = 0; i < setup->zone_count; i++) tm_add_zone(layout, &setup->zones[i]);
  return NULL;
}

// The level is the options' values.
static const char *level(const tm_setup *setup, tm_writer *w) {
  int64_t n = 1;
  double x = 2;
  bool on = true;
  char text[256] = "none";
  tm_bytes any = tm_text(NULL);
  const tm_option options[] = {{.name = "n", .integer = &n},
                               {.name = "x", .number = &x},
                               {.name = "on", .flag = &on},
                               {.name = "text", .text = text, .text_size = sizeof text},
                               {.name = "any", .json = &any}};
  const char *error = tm_decode_options(setup, options, 5);
  tm_put(w, &n, 8);
  tm_put(w, &x, 8);
  tm_put_u8(w, on);
  if (!error) tm_put_bytes(w, tm_text(text));
  tm_put_bytes(w, any);
  return error;
}

static tm_bytes walls;

static const char *new_move(const tm_setup *setup) {
  walls = setup->level;
  return NULL;
}

static void move(tm_entity *e, tm_controls c, tm_duration tick) {
  tm_coast(e, (uint16_t)c.buttons);
  e->more.at[31] += tm_byte(walls, 0);
  e->owner_only.at[0] += (int8_t)tm_byte(c.data, 1);
  e->fields[0] = (int32_t)(tick / TM_MILLISECOND);
  e->fields[1] = tm_visible_to(e, 200) + 2 * tm_visible_to(e, 3) + 4 * tm_avatar_of(e, 3);
}

TM_GAME(.name = "probe", .version = "2", .max_players = 9, .init = init, .step = step, .save = save, .load = load,
        .view = view, .globals = globals, .move = move, .new_move = new_move, .level = level, .zones = zones,
        .admit = admit, .upgrade = upgrade, .upgrades_from = {"0", "1"}, .public_options = {"n"},
        .reckoning = {3, 4, 5 * TM_SECOND, 6 * TM_MILLISECOND}, .interest = {7, 8});
