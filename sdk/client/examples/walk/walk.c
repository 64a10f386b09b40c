// Joins a match of arena with a token from match.join, walks in a circle, and prints where it is.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <tickmesh_client.h>

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: walk TOKEN\n", stderr), 2;
  TmClient *client = tm_client_create();
  TmCode code = tm_client_connect(client, argv[1], strlen(argv[1]), NULL);
  while (code == TM_CODE_OK && (code = tm_client_update(client)) == TM_CODE_OK) {
    TmEvent event;
    while (tm_client_poll(client, &event) == TM_CODE_OK && event.type != TM_EVENT_TYPE_NONE) {
      if (event.type == TM_EVENT_TYPE_GAME) printf("event: %s\n", event.game.kind);
    }
    const int8_t stick[] = {50, 0, 2}; // forward, sideways and turn
    tm_client_input(client, 0, stick, sizeof stick, NULL);

    TmStatus status = {0};
    const TmDrawn *view;
    size_t count;
    tm_client_status(client, &status);
    tm_client_view(client, &view, &count);
    for (const TmDrawn *e = view; e < view + count; e++) {
      if (e->state.avatar && e->state.owner == status.seat) printf("at %.0f, %.0f\n", e->pos.x, e->pos.y);
    }
    fflush(stdout);
    nanosleep(&(struct timespec){.tv_nsec = 16000000}, NULL);
  }
  printf("%s\n", tm_client_message(client));
  tm_client_destroy(&client);
  return code != TM_CODE_ENDED;
}
