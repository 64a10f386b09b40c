// Plays arena in a window, with a token from match.join. The arrow keys move and turn, and Space fires.
#define SDL_MAIN_HANDLED
#include <SDL.h>
#include <stdio.h>

#include <tickmesh_client.h>

enum { PLAYER = 1, BULLET, HEALTH_PACK, CLOAK }; // kinds of entities
enum { HEALTH, FRAGS };                          // a player's fields
enum { PIXELS = 640, FIELD = 20 * 1024, RADIUS = 640 };

static float pixels(double units) { return (float)(units * PIXELS / FIELD); }

static void square(SDL_Renderer *r, SDL_FPoint at, float half, SDL_Color c) {
  SDL_SetRenderDrawColor(r, c.r, c.g, c.b, 255);
  SDL_RenderFillRectF(r, &(SDL_FRect){at.x - half, at.y - half, 2 * half, 2 * half});
}

static void draw(SDL_Renderer *r, const TmDrawn *e, bool own) {
  SDL_FPoint at = {pixels(e->pos.x), PIXELS - pixels(e->pos.y)}; // the game's y points up
  float half = pixels(RADIUS);
  if (e->state.kind == BULLET) square(r, at, 3, (SDL_Color){255, 220, 90, 255});
  if (e->state.kind == HEALTH_PACK) square(r, at, 8, (SDL_Color){90, 220, 120, 255});
  if (e->state.kind == CLOAK) square(r, at, 8, (SDL_Color){180, 130, 255, 255});
  if (e->state.kind != PLAYER || e->state.fields[HEALTH] == 0) return;
  square(r, at, half, own ? (SDL_Color){70, 160, 255, 255} : (SDL_Color){240, 90, 80, 255});
  SDL_SetRenderDrawColor(r, 255, 255, 255, 255);
  float dx = 1.5f * half * SDL_cosf((float)e->angle), dy = 1.5f * half * SDL_sinf((float)e->angle);
  SDL_RenderDrawLineF(r, at.x, at.y, at.x + dx, at.y - dy);
  SDL_RenderFillRectF(r, &(SDL_FRect){at.x - half, at.y - half - 7, half * (float)e->state.fields[HEALTH] / 50, 3});
}

static void show(TmClient *client, SDL_Window *window, SDL_Renderer *r) {
  TmStatus status = {0};
  const TmDrawn *view;
  size_t count;
  int frags = 0;
  tm_client_status(client, &status);
  tm_client_view(client, &view, &count);
  SDL_SetRenderDrawColor(r, 20, 24, 32, 255);
  SDL_RenderClear(r);
  for (size_t i = 0; i < count; i++) {
    bool own = view[i].state.avatar && view[i].state.owner == status.seat;
    if (own) frags = view[i].state.fields[FRAGS];
    draw(r, &view[i], own);
  }
  SDL_RenderPresent(r);
  char title[64];
  snprintf(title, sizeof title, "arena: %d frags, round trip %.0f ms", frags, status.rtt * 1000);
  SDL_SetWindowTitle(window, status.state == TM_STATE_CONNECTED ? title : "arena: connecting");
}

static void steer(TmClient *client) {
  const Uint8 *down = SDL_GetKeyboardState(NULL);
  int forward = down[SDL_SCANCODE_UP] - down[SDL_SCANCODE_DOWN];
  int turn = down[SDL_SCANCODE_LEFT] - down[SDL_SCANCODE_RIGHT];
  const int8_t stick[] = {(int8_t)(50 * forward), 0, (int8_t)(4 * turn)};
  tm_client_input(client, down[SDL_SCANCODE_SPACE], stick, sizeof stick, NULL);
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: arena TOKEN\n", stderr), 2;
  SDL_Window *window;
  SDL_Renderer *renderer;
  if (SDL_Init(SDL_INIT_VIDEO) != 0 || SDL_CreateWindowAndRenderer(PIXELS, PIXELS, 0, &window, &renderer) != 0) {
    return fprintf(stderr, "no window opens: %s\n", SDL_GetError()), 1;
  }
  TmClient *client = tm_client_create();
  TmCode code = tm_client_connect(client, argv[1], SDL_strlen(argv[1]), NULL);
  while (code == TM_CODE_OK && (code = tm_client_update(client)) == TM_CODE_OK) {
    TmEvent event;
    while (tm_client_poll(client, &event) == TM_CODE_OK && event.type != TM_EVENT_TYPE_NONE) {
      if (event.type == TM_EVENT_TYPE_GAME && event.game.seq > 0) printf("%s %s\n", event.game.kind, event.game.player);
    }
    if (SDL_QuitRequested()) break;
    SDL_FlushEvents(SDL_FIRSTEVENT, SDL_LASTEVENT);
    steer(client);
    show(client, window, renderer);
    SDL_Delay(16);
  }
  if (code != TM_CODE_OK) puts(tm_client_message(client));
  tm_client_destroy(&client);
  SDL_DestroyRenderer(renderer);
  SDL_DestroyWindow(window);
  SDL_Quit();
  return code != TM_CODE_OK && code != TM_CODE_ENDED;
}
