// The C interface of the tickmesh client. tools/generate-client writes this file from sdk/client/src.
//
// - No function waits for the network. Those that close a connection wait for its threads.
// - A client has two threads of its own, which keep it in the match while your game is busy. They never call your code.
// - Any thread may use a client, but only one at a time. Clients share nothing.
// - The library copies what you pass in. It owns what it hands out, and each function says for how long that is valid.
// - A function that returns a TmCode fails with TM_CODE_NULL for a null client, and with TM_CODE_CLOSED for one that
//   is not connected. tm_client_message explains a failure.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The seat of a spectator, of a backend's command, and of an entity without an owner.
#define TM_CLIENT_NOBODY 65535

// The most bytes of data in the controls.
#define TM_CLIENT_MAX_CONTROLS 64

// The most bytes in a command.
#define TM_CLIENT_MAX_COMMAND 1000

// How many numbers each list of the extras and the globals has.
#define TM_CLIENT_MAX_NUMBERS 32

// The most bytes of text in the extras and the globals.
#define TM_CLIENT_MAX_TEXT 64

// Rises with every change of this header that needs a program to be compiled again.
#define TM_CLIENT_ABI_VERSION 1

// Why a call failed, or why a client has ended.
enum TmCode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Success. No error has this code.
  TM_CODE_OK = 0,
  // An argument is wrong or too large, or a node has sent a malformed message.
  TM_CODE_INVALID = 1,
  // The token is damaged, or was not made by tickmesh.
  TM_CODE_BAD_TOKEN = 2,
  // The token is too old.
  TM_CODE_EXPIRED = 3,
  // The match has another game or version than the client, or its module does not run.
  TM_CODE_WRONG_GAME = 4,
  // The node speaks another version of the protocol.
  TM_CODE_WRONG_PROTOCOL = 5,
  // No node has room for another player.
  TM_CODE_FULL = 6,
  // No node could be reached.
  TM_CODE_UNAVAILABLE = 7,
  // The cluster does not know the match.
  TM_CODE_NOT_FOUND = 8,
  // The match is over.
  TM_CODE_ENDED = 9,
  // The player left, was kicked, or was silent for too long.
  TM_CODE_REMOVED = 10,
  // The same player has connected from elsewhere.
  TM_CODE_REPLACED = 11,
  // Too many actions are not final yet, or a node is overloaded.
  TM_CODE_BUSY = 12,
  // Too many events have not been polled.
  TM_CODE_OVERFLOW = 13,
  // The client was closed, or has never been connected.
  TM_CODE_CLOSED = 14,
  // A newer node has given a reason that this client does not know. The message begins with it.
  TM_CODE_REFUSED = 15,
  // The handle, or another pointer that is needed, is null.
  TM_CODE_NULL = 16,
  // The handle is in use by another thread, or by the call that is running a callback.
  TM_CODE_IN_USE = 17,
  // The library has a bug, or the system has refused it a resource.
  TM_CODE_INTERNAL = 18,
  // The game's module has failed in the client, and not in the zone.
  TM_CODE_GAME_FAILED = 19,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum TmCode TmCode;
#else
typedef int32_t TmCode;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What has happened. Ignore a type that you do not know.
enum TmEventType
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // No event is waiting.
  TM_EVENT_TYPE_NONE = 0,
  // The player has the match's state for the first time. The match may not have started.
  TM_EVENT_TYPE_CONNECTED = 1,
  // The player's zone, its level or its public options are new. See `tm_client_setup`.
  TM_EVENT_TYPE_SETUP = 2,
  // A key event or a cosmetic one, in `game`.
  TM_EVENT_TYPE_GAME = 3,
  // What has become of an action, in `outcome`. Each has exactly one outcome.
  TM_EVENT_TYPE_OUTCOME = 4,
  // The client's state differed from the zone's at `tick`. It reloads the state by itself.
  TM_EVENT_TYPE_DESYNC = 5,
  // The client goes on in a rematch, with its controls released.
  TM_EVENT_TYPE_REMATCH = 6,
  // The next sealed `tick` of a `relay` match, in `step`.
  TM_EVENT_TYPE_TICK = 7,
  // A failover has undone the ticks of a `relay` match after `tick`, which is never before the final one.
  TM_EVENT_TYPE_REWIND = 8,
  // The ticks of a `relay` match up to `tick` cannot be had, so the game needs its state from another player.
  TM_EVENT_TYPE_GAP = 9,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum TmEventType TmEventType;
#else
typedef int32_t TmEventType;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whether an action was executed.
enum TmFate
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It was executed, and that survives the loss of a node.
  TM_FATE_FINAL = 0,
  // It was dropped, because it missed its tick in a match that does not defer actions.
  TM_FATE_LATE = 1,
  // It was dropped, because it was held up for too long.
  TM_FATE_STALE = 2,
  // It was dropped, because the match or the player's part in it ended first.
  TM_FATE_ENDED = 3,
  // The client ended before it could find out.
  TM_FATE_UNKNOWN = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum TmFate TmFate;
#else
typedef int32_t TmFate;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a client stands.
enum TmState
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It does not have the match's state yet.
  TM_STATE_CONNECTING = 0,
  // It follows the match.
  TM_STATE_CONNECTED = 1,
  // Its gateway has gone silent. Actions are kept, and sent on the next connection.
  TM_STATE_RECONNECTING = 2,
  // It is of no further use.
  TM_STATE_ENDED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum TmState TmState;
#else
typedef int32_t TmState;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The stage of a match.
enum TmPhase
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // For enough players, or for the client to connect.
  TM_PHASE_WAITING = 0,
  // The match is ticking, or counting down to its start.
  TM_PHASE_RUNNING = 1,
  // The journal is too far behind.
  TM_PHASE_PAUSED = 2,
  // The match is over.
  TM_PHASE_ENDED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum TmPhase TmPhase;
#else
typedef int32_t TmPhase;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// One player, or one spectator, in one match at a time.
typedef struct TmClient TmClient;

// A vector in the game's own unit of length. A flat game leaves `z` at zero.
typedef struct TmVector {
  int32_t x;
  int32_t y;
  int32_t z;
} TmVector;

// One object of the game at a tick.
typedef struct TmEntity {
  // Names the entity for as long as it exists.
  uint32_t id;
  // The game's own numbering.
  uint16_t kind;
  // A seat, or 65535 for nobody.
  uint16_t owner;
  // The position.
  struct TmVector pos;
  // The change of position in one tick.
  struct TmVector vel;
  // The change of velocity in one tick.
  struct TmVector acc;
  // Where it faces. A full turn is 65,536.
  uint16_t angle;
  // Changes when the entity jumps, or its id is reused.
  uint8_t teleports;
  // Whether its owner's controls move it.
  bool avatar;
  // The game's own values, such as health.
  int32_t fields[6];
} TmEntity;

// A short string of bytes, such as a name. It has no terminating zero.
typedef struct TmText {
  // How many of the bytes are used.
  uint32_t size;
  // The bytes.
  uint8_t bytes[TM_CLIENT_MAX_TEXT];
} TmText;

// What an entity has beyond its six fields.
typedef struct TmExtras {
  // More fields.
  int32_t more[TM_CLIENT_MAX_NUMBERS];
  // Zero, unless the player owns the entity.
  int32_t private_[TM_CLIENT_MAX_NUMBERS];
  // A name, for example.
  struct TmText text;
} TmExtras;

// What a player is holding.
typedef struct TmControls {
  // One bit for each button.
  uint32_t buttons;
  // How many bytes of `data` are used.
  uint32_t size;
  // The game's own encoding of sticks and aim.
  uint8_t data[TM_CLIENT_MAX_CONTROLS];
} TmControls;

// Bytes that the library owns. They have no terminating zero.
typedef struct TmBytes {
  // Null if there are none.
  const uint8_t *data;
  size_t size;
} TmBytes;

// The static data of the player's zone.
typedef struct TmSetup {
  // The length of a tick.
  int64_t tick_nanos;
  // The zone's name, in a match of many zones.
  struct TmBytes zone;
  // In the game's own encoding.
  struct TmBytes level;
  // A JSON object with the options that the game makes public, or nothing.
  struct TmBytes options;
} TmSetup;

// Moves the player's avatar by one tick, as the game does. Only `tm_client_update` calls it, on its caller's thread.
// The pointers are valid until it returns. It must not throw, and any call on the client gives `TM_CODE_IN_USE`.
typedef void (*TmMove)(void *context,
                       struct TmEntity *avatar,
                       struct TmExtras *extras,
                       const struct TmControls *controls,
                       const struct TmSetup *setup);

// A simulated bad link, for testing. It adds to the real one.
typedef struct TmLink {
  // At most 10,000.
  uint32_t rtt_ms;
  // How much each direction's delay varies either way. At most half of `rtt_ms`.
  uint32_t jitter_ms;
  // The share of packets that are lost in each direction, from 0 to 1.
  double loss;
} TmLink;

// Configures a client. Start from all zeroes, which can join any match and predicts with the module that the match
// offers. The library copies the strings, which are UTF-8 and may be null.
typedef struct TmOptions {
  // If set, a match of any other game or version refuses the client.
  const char *game;
  const char *version;
  // The folder in which the last 16 modules are kept. Without one, each client fetches its module.
  const char *module_dir;
  // Predicts the avatar under state replication, in place of the module.
  TmMove move_avatar;
  // Passed to `move_avatar`.
  void *context;
  // How long the client waits for the first answer of a node. Zero means 10 s.
  uint32_t connect_timeout_ms;
  // How long the client waits for a rematch after the end, at most 10 minutes.
  uint32_t rematch_wait_ms;
  struct TmLink link;
  // Keeps the client from fetching and running a module.
  bool no_modules;
  // Asks for `TM_EVENT_TYPE_TICK` in a match of `relay`.
  bool relay_ticks;
} TmOptions;

// The result of an action.
typedef struct TmOutcome {
  // The id that the action was given.
  uint64_t action;
  // Whether it was executed.
  TmFate fate;
  // The tick in which a final action was executed.
  uint32_t tick;
} TmOutcome;

// An event of the game, or of tickmesh. Its strings are UTF-8, and end with a zero.
typedef struct TmGameEvent {
  // Counts the zone's key events from 1, with gaps. It is 0 in a cosmetic event, which a rollback may undo.
  uint64_t seq;
  // The seat that it concerns, or `TM_CLIENT_NOBODY`.
  uint16_t seat;
  // The game has addressed it to some players only.
  bool is_private;
  // The game's name for it, or `ended` or `cheat`.
  const char *kind;
  // The name of the seat's player, in a key event.
  const char *player;
  // Where a key event happened, in a match of many zones.
  const char *zone;
  // The team that it is addressed to, if any.
  const char *team;
  // In `ended` and `cheat`: a fixed word, and a sentence.
  const char *reason;
  const char *detail;
  struct TmBytes data;
} TmGameEvent;

// A player's arrival in a `relay` match.
typedef struct TmJoin {
  uint16_t seat;
  // The player's number in the whole match.
  uint32_t visitor;
  struct TmBytes player;
  struct TmBytes team;
  struct TmBytes data;
} TmJoin;

// One player's controls in a tick.
typedef struct TmInput {
  // The player's seat.
  uint16_t seat;
  // The last data, and every button that was down in the tick.
  struct TmControls controls;
} TmInput;

// A one-off action in a `relay` match.
typedef struct TmCommand {
  // `TM_CLIENT_NOBODY` for a backend.
  uint16_t seat;
  bool key;
  // How many ticks old the player's picture of the others was.
  uint8_t rewind;
  struct TmBytes data;
} TmCommand;

// All that the players did in one tick of a `relay` match. Each list is in seat order.
typedef struct TmStep {
  // A backend has ended the match, and this tick is the last.
  bool ending;
  // The seats that have been given up. Apply them before the joins.
  const uint16_t *leaves;
  size_t leave_count;
  const struct TmJoin *joins;
  size_t join_count;
  // The controls of every seated player.
  const struct TmInput *inputs;
  size_t input_count;
  const struct TmCommand *commands;
  size_t command_count;
  // The seats whose connection is lost, and those whose connection is back.
  const uint16_t *disconnects;
  size_t disconnect_count;
  const uint16_t *reconnects;
  size_t reconnect_count;
} TmStep;

// Something that has happened. The parts that its type does not name are empty.
typedef struct TmEvent {
  TmEventType type;
  uint32_t tick;
  struct TmOutcome outcome;
  struct TmGameEvent game;
  struct TmStep step;
} TmEvent;

// A position in the game's unit of length.
typedef struct TmPoint {
  double x;
  double y;
  double z;
} TmPoint;

// An entity as it is to be drawn.
typedef struct TmDrawn {
  // Interpolated, or predicted.
  struct TmPoint pos;
  // In radians, from -pi to pi.
  double angle;
  // The entity at a tick next to the moment that is drawn.
  struct TmEntity state;
} TmDrawn;

// The part of the view that belongs to no entity, such as the score.
typedef struct TmGlobals {
  // The game's own values.
  int32_t fields[TM_CLIENT_MAX_NUMBERS];
  // The game's own text.
  struct TmText text;
} TmGlobals;

// The numbers of a client's status. Times are in seconds.
typedef struct TmStatus {
  // Of the client.
  TmState state;
  // Of the match.
  TmPhase phase;
  // In the current zone. It is 65535 for a spectator, and until the client is connected.
  uint16_t seat;
  // Whether the zone sends entities, and not the players' inputs.
  bool state_replication;
  // Whether the match time is known.
  bool has_time;
  // The player's number in the whole match.
  uint32_t visitor;
  // The match time, which is negative during the countdown. It goes back only when the epoch or the zone changes.
  double time;
  // The seed of the game, under input replication.
  uint64_t seed;
  // Rises when the zone moves to another node.
  uint32_t epoch;
  // The last tick that the zone has shown.
  uint32_t shown_tick;
  // The last tick that no late action can change.
  uint32_t sealed_tick;
  // The last tick that survives the loss of a node.
  uint32_t final_tick;
  // How many actions have no outcome yet.
  uint32_t pending;
  // How often the client has changed connections.
  uint32_t reconnects;
  // How often the client's copy of the game has been rolled back.
  uint32_t rollbacks;
  // How many of the zone's hashes the client has checked.
  uint32_t hashes_checked;
  // How many of them were not its own.
  uint32_t desyncs;
  // How often news has moved the predicted avatar.
  uint32_t corrections;
  // The usual round trip to the gateway.
  double rtt;
  // The error bound of `time`.
  double uncertainty;
  // How far behind the match time the others are drawn.
  double view_delay;
  // How long an action takes to show in the player's own view: the median of the last 64.
  double response;
  // How long an action takes until a frame shows it executed: the median of the last 64.
  double confirm;
  // Bytes of UDP payload.
  uint64_t bytes_sent;
  // Bytes of UDP payload.
  uint64_t bytes_received;
} TmStatus;

// The names in a client's status. They are UTF-8, end with a zero, and are empty until the client is connected.
typedef struct TmDetails {
  const char *match_id;
  const char *game;
  // It changes when the match is upgraded.
  const char *version;
  // The zone's scheme.
  const char *mode;
  const char *team;
  // The node that runs the zone.
  const char *node;
  // The address of the node that the client is connected to.
  const char *gateway;
  // Why the match is paused or has ended: a fixed word, and a sentence.
  const char *reason;
  const char *detail;
  // The seats that lockstep is waiting for.
  const uint16_t *waiting_for;
  size_t waiting_for_count;
} TmDetails;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Returns the library's `TM_CLIENT_ABI_VERSION`, to compare with the header's.
uint32_t tm_client_abi_version(void);

// Returns a client that is not connected. Free it with `tm_client_destroy`.
struct TmClient *tm_client_create(void);

// Closes and frees a client, and sets your pointer to null. No other thread may be using it.
TmCode tm_client_destroy(struct TmClient **client);

// Begins to connect, with a token from `match.join` or `match.watch`: its bytes, or their base64. `options` may be
// null. It does not wait: `TM_EVENT_TYPE_CONNECTED` follows, or `tm_client_update` fails. It closes any earlier
// connection.
TmCode tm_client_connect(struct TmClient *client, const void *token, size_t size, const struct TmOptions *options);

// Ends the connection at once, and waits for the client's threads. The seat is held for a minute. `tm_client_poll`
// still gives the last events, and the other calls give `TM_CODE_CLOSED` until the next `tm_client_connect`.
TmCode tm_client_close(struct TmClient *client);

// Explains the last call that failed on this client. The text is never null, and is valid until another call fails.
const char *tm_client_message(struct TmClient *client);

// Brings the view and the globals up to this moment. Call it once in each frame.
//
// It fails once the client has ended, and says why. The first call after the end still succeeds, so that a game which
// polls after each update gets the last events.
TmCode tm_client_update(struct TmClient *client);

// Takes the next event, or gives `TM_EVENT_TYPE_NONE`. Poll until then in each frame: a client ends when 16,384
// events are waiting. What the event points to is valid until the next `tm_client_poll`.
TmCode tm_client_poll(struct TmClient *client, struct TmEvent *event);

// Gives the entities as of the last update, in rising order of id. The avatar is predicted, and the others are
// interpolated slightly in the past. They are valid until the next `tm_client_update` or `tm_client_connect`.
TmCode tm_client_view(struct TmClient *client, const struct TmDrawn **entities, size_t *count);

// In a match of `relay`, gives the steps from the last polled `TM_EVENT_TYPE_TICK` up to the last update, with the
// player's own actions where the zone is expected to put them. Run them on a copy of your game, and draw that. They
// are valid until the next `tm_client_predicted`.
TmCode tm_client_predicted(struct TmClient *client, const struct TmStep **steps, size_t *count);

// Copies the extras of an entity in the view. They are zero if it has none, or is not in the view.
TmCode tm_client_extras(struct TmClient *client, uint32_t id, struct TmExtras *extras);

// Copies the part of the view that belongs to no entity.
TmCode tm_client_globals(struct TmClient *client, struct TmGlobals *globals);

// Gives the level and the public options of the player's zone. They are valid until the next `tm_client_setup`.
TmCode tm_client_setup(struct TmClient *client, struct TmSetup *setup);

// Copies the client's current numbers.
TmCode tm_client_status(struct TmClient *client, struct TmStatus *status);

// Gives the client's current names. They are valid until the next `tm_client_details`.
TmCode tm_client_details(struct TmClient *client, struct TmDetails *details);

// Sets the controls, which hold until they are set again. Call it as often as you like: only changes are sent.
// `action` may be null, and gets the action's id, or 0 if nothing changed.
TmCode tm_client_input(struct TmClient *client, uint32_t buttons, const void *data, size_t size, uint64_t *action);

// Sends a one-off action. It is executed once, or reported as dropped. `action` may be null, and gets its id.
TmCode tm_client_command(struct TmClient *client, const void *data, size_t size, uint64_t *action);

// Sends a command that asks the game for a key event.
TmCode tm_client_key_command(struct TmClient *client, const void *data, size_t size, uint64_t *action);

// Ends the player's turn in a turn-based match. The tick runs once all players have done so.
TmCode tm_client_end_turn(struct TmClient *client);

// Gives up the seat after the pending actions. Once that is final, `tm_client_update` gives `TM_CODE_REMOVED`.
TmCode tm_client_leave(struct TmClient *client);

// Changes the simulated link.
TmCode tm_client_set_link(struct TmClient *client, struct TmLink link);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
