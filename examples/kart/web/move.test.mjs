import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { move } from "./dist/move.js";

test("move does what the rules do", () => {
  for (const { avatar, controls, tick, moved } of JSON.parse(readFileSync("moves.json", "utf8"))) {
    move(avatar, { ...controls, data: Uint8Array.from(controls.data) }, tick);
    assert.deepEqual(avatar, moved);
  }
});
