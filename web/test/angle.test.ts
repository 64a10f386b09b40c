import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { cos, sin } from "../src/index.js";

// The SHA-256 of what this Go prints:
//
//	for i := range 1 << 16 {
//		fmt.Println(game.Angle(i).Sin(), game.Angle(i).Cos())
//	}
const GO_DIGEST = "0b98855f5bcdda5c80e7c073b503aa4776ae2e951272af02a77b46fe4cc24adf";

test("sin and cos are Go's at every angle, on any turn of the circle", () => {
  for (const turn of [0, -0x10000, 0x30000]) {
    const lines = Array.from({ length: 0x10000 }, (_, i) => `${sin(turn + i)} ${cos(turn + i)}\n`);
    assert.equal(createHash("sha256").update(lines.join("")).digest("hex"), GO_DIGEST, `from ${turn}`);
  }
  assert.equal(sin(0x8000), 0, "Go has no negative zero");
});
