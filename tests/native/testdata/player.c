// usage: player TOKEN [NAME=VALUE...]
// Plays as the lines on standard input say, and writes what it sees as lines of JSON.
#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <tickmesh_client.h>

static TmClient *client;
static pthread_t main_thread;
static unsigned long long issued, moves;
static double updates[1 << 16];
static size_t timed;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static int by_value(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

// Walks as the game corridor does.
static void walk(void *context, TmEntity *avatar, TmExtras *extras, const TmControls *controls, const TmSetup *setup) {
  assert(context == &moves && pthread_equal(pthread_self(), main_thread) && setup->level.size >= 2);
  assert(tm_client_update(client) == TM_CODE_IN_USE && tm_client_destroy(&client) == TM_CODE_IN_USE);
  if ((controls->buttons & 1) && avatar->pos.x < (setup->level.data[0] | setup->level.data[1] << 8)) {
    avatar->pos.x++;
    extras->private_[0]++;
  }
  moves++;
}

// Every function gives the same code, whatever its other arguments are.
static void expect_all(TmClient *c, TmCode want) {
  const TmDrawn *view;
  const TmStep *steps;
  size_t count;
  TmCode codes[] = {tm_client_update(c),
                    tm_client_poll(c, &(TmEvent){0}),
                    tm_client_view(c, &view, &count),
                    tm_client_predicted(c, &steps, &count),
                    tm_client_extras(c, 1, &(TmExtras){0}),
                    tm_client_globals(c, &(TmGlobals){0}),
                    tm_client_setup(c, &(TmSetup){0}),
                    tm_client_status(c, &(TmStatus){0}),
                    tm_client_details(c, &(TmDetails){0}),
                    tm_client_input(c, 1, NULL, 0, NULL),
                    tm_client_command(c, NULL, 0, NULL),
                    tm_client_key_command(c, NULL, 0, NULL),
                    tm_client_end_turn(c),
                    tm_client_leave(c),
                    tm_client_set_link(c, (TmLink){0})};
  for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) assert(codes[i] == want);
  assert(*tm_client_message(c));
}

static void misuse(void) {
  static const char big[TM_CLIENT_MAX_COMMAND + 1];
  assert(tm_client_poll(client, NULL) == TM_CODE_NULL && tm_client_view(client, NULL, NULL) == TM_CODE_NULL);
  assert(tm_client_status(client, NULL) == TM_CODE_NULL && tm_client_command(client, NULL, 1, NULL) == TM_CODE_NULL);
  assert(tm_client_input(client, 0, big, TM_CLIENT_MAX_CONTROLS + 1, NULL) == TM_CODE_INVALID);
  assert(tm_client_command(client, big, sizeof big, NULL) == TM_CODE_INVALID);
  assert(tm_client_command(client, big, (size_t)-1, NULL) == TM_CODE_INVALID);
  assert(tm_client_set_link(client, (TmLink){.loss = 2}) == TM_CODE_INVALID);
}

static void obey(char *order) {
  char text[200];
  int n, stick[3] = {0};
  uint64_t action = 0;
  if (sscanf(order, "input %d %d %d %d", &n, &stick[0], &stick[1], &stick[2]) > 0) {
    tm_client_input(client, n, (int8_t[]){stick[0], stick[1], stick[2]}, 3, &action);
  } else if (sscanf(order, "say %199s", text) == 1) {
    tm_client_key_command(client, text, strlen(text), &action);
  } else if (sscanf(order, "stall %d", &n) == 1) {
    sleep(n);
  } else if (sscanf(order, "lose %d", &n) == 1) {
    assert(tm_client_set_link(client, (TmLink){.loss = n}) == TM_CODE_OK);
  } else if (strcmp(order, "turn\n") == 0) {
    tm_client_end_turn(client);
  } else if (strcmp(order, "leave\n") == 0) {
    tm_client_leave(client);
  } else {
    assert(strcmp(order, "time\n") == 0);
    timed = 0;
  }
  if (action != 0) issued = action;
}

static void print_bytes(const char *name, const uint8_t *data, size_t size) {
  printf("\"%s\":\"", name);
  for (size_t i = 0; i < size; i++) printf(data[i] < ' ' || strchr("\"\\", data[i]) ? "\\u%04x" : "%c", data[i]);
  printf("\"");
}

static void poll_events(void) {
  TmEvent e;
  while (tm_client_poll(client, &e) == TM_CODE_OK && e.type != TM_EVENT_TYPE_NONE) {
    printf(
        "{\"event\":{\"type\":%d,\"tick\":%u,\"seq\":%llu,\"kind\":\"%s\",\"private\":%s,\"action\":%llu,\"fate\":%d,",
        e.type, e.tick, (unsigned long long)e.game.seq, e.game.kind, e.game.is_private ? "true" : "false",
        (unsigned long long)e.outcome.action, e.outcome.fate);
    print_bytes("data", e.game.data.data, e.game.data.size);
    printf(",\"commands\":[");
    for (size_t i = 0; i < e.step.command_count; i++) {
      printf("%s\"%.*s\"", i ? "," : "", (int)e.step.commands[i].data.size, (const char *)e.step.commands[i].data.data);
    }
    printf("]}}\n");
  }
}

static void print_predicted(void) {
  const TmStep *steps;
  size_t count;
  const char *comma = "";
  assert(!tm_client_predicted(client, &steps, &count));
  printf("\"predicted\":[");
  for (size_t i = 0; i < count; i++) {
    for (size_t j = 0; j < steps[i].command_count; j++, comma = ",") {
      printf("%s\"%.*s\"", comma, (int)steps[i].commands[j].data.size, (const char *)steps[i].commands[j].data.data);
    }
  }
  printf("],");
}

static void report(void) {
  TmStatus s;
  TmDetails d;
  TmSetup setup;
  TmGlobals globals;
  const TmDrawn *view;
  size_t count;
  assert(!tm_client_status(client, &s) && !tm_client_details(client, &d) && !tm_client_setup(client, &setup));
  assert(!tm_client_globals(client, &globals) && !tm_client_view(client, &view, &count));
  printf(
      "{\"report\":{\"state\":%d,\"phase\":%d,\"seat\":%d,\"epoch\":%u,\"sealed\":%u,\"pending\":%u,\"reconnects\":%u,"
      "\"rollbacks\":%u,\"hashes\":%u,\"desyncs\":%u,\"rtt\":%f,\"response\":%f,\"confirm\":%f,\"received\":%llu,"
      "\"issued\":%llu,\"moves\":%llu,\"version\":\"%s\",\"gateway\":\"%s\",\"level\":%zu,\"global\":%d,",
      s.state, s.phase, s.seat, s.epoch, s.sealed_tick, s.pending, s.reconnects, s.rollbacks, s.hashes_checked,
      s.desyncs, s.rtt, s.response, s.confirm, (unsigned long long)s.bytes_received, issued, moves, d.version,
      d.gateway, setup.level.size, globals.fields[1]);
  qsort(updates, timed, sizeof *updates, by_value);
  printf("\"frames\":%zu,\"p50\":%.9f,\"p99\":%.9f,", timed, updates[timed / 2], updates[timed * 99 / 100]);
  print_predicted();
  print_bytes("zone", setup.zone.data, setup.zone.size);
  printf(",");
  print_bytes("options", setup.options.data, setup.options.size);
  printf(",\"view\":[");
  for (const TmDrawn *e = view; e < view + count; e++) {
    TmExtras x;
    assert(!tm_client_extras(client, e->state.id, &x));
    printf("%s{\"id\":%u,\"owner\":%d,\"x\":%d,\"y\":%d,\"angle\":%d,\"field\":%d,\"secret\":%d,", e > view ? "," : "",
           e->state.id, e->state.owner, e->state.pos.x, e->state.pos.y, e->state.angle, e->state.fields[0],
           x.private_[1]);
    print_bytes("text", x.text.bytes, x.text.size);
    printf("}");
  }
  printf("]}}\n");
}

int main(int argc, char **argv) {
  TmOptions o = {.context = &moves, .relay_ticks = true, .connect_timeout_ms = 60000};
  for (int i = 2; i < argc; i++) {
    char *value = strchr(argv[i], '=');
    *value++ = 0;
    if (strcmp(argv[i], "game") == 0) o.game = value;
    if (strcmp(argv[i], "version") == 0) o.version = value;
    if (strcmp(argv[i], "modules") == 0) o.module_dir = value;
    if (strcmp(argv[i], "move") == 0) o.move_avatar = walk;
    if (strcmp(argv[i], "timeout") == 0) o.connect_timeout_ms = atoi(value);
    if (strcmp(argv[i], "rematch") == 0) o.rematch_wait_ms = atoi(value);
    if (strcmp(argv[i], "rtt") == 0) o.link.rtt_ms = atoi(value);
    if (strcmp(argv[i], "loss") == 0) o.link.loss = atof(value);
  }
  setvbuf(stdin, NULL, _IONBF, 0);
  main_thread = pthread_self();
  assert(tm_client_abi_version() == TM_CLIENT_ABI_VERSION);
  expect_all(NULL, TM_CODE_NULL);
  client = tm_client_create();
  expect_all(client, TM_CODE_CLOSED);

  TmCode code = tm_client_connect(client, argv[1], strlen(argv[1]), &o);
  if (code == TM_CODE_OK) misuse();
  for (unsigned frame = 0; code == TM_CODE_OK; frame++) {
    double start = now();
    if ((code = tm_client_update(client)) != TM_CODE_OK) break;
    if (timed < sizeof updates / sizeof *updates) updates[timed++] = now() - start;
    poll_events();
    if (frame % 4 == 0) report();
    fflush(stdout);
    char order[256];
    if (poll(&(struct pollfd){.events = POLLIN}, 1, 16) > 0) {
      if (!fgets(order, sizeof order, stdin)) break;
      obey(order);
    }
  }
  const char *message = tm_client_message(client);
  printf("{\"end\":{\"code\":%d,", code);
  print_bytes("message", (const uint8_t *)message, strlen(message));
  printf("}}\n");

  assert(tm_client_close(client) == TM_CODE_OK && tm_client_close(client) == TM_CODE_OK);
  poll_events();
  expect_all(client, TM_CODE_CLOSED);
  assert(tm_client_destroy(&client) == TM_CODE_OK && client == NULL);
  assert(tm_client_destroy(&client) == TM_CODE_NULL && tm_client_destroy(NULL) == TM_CODE_NULL);
}
