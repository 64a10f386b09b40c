package api

import (
	"strings"
	"testing"
)

func TestTheLimitsOfWaiting(t *testing.T) {
	for w, field := range map[Waits]string{
		{StartTimeout: "1s", SeatHold: "1m0s"}:                       "",
		{StartTimeout: "24h0m0s", SeatHold: "1h0m0s", NoShow: "end"}: "",
		{StartTimeout: "never"}:                                      "",
		{StartTimeout: "999ms"}:                                      "start_timeout: ",
		{StartTimeout: "24h1s"}:                                      "start_timeout: ",
		{StartTimeout: "soon"}:                                       "start_timeout: ",
		{SeatHold: "59s"}:                                            "seat_hold: ",
		{SeatHold: "1h1s"}:                                           "seat_hold: ",
		{NoShow: "wait"}:                                             "no_show: ",
	} {
		spec, err := Settings{Game: "g", Waits: w}.Spec()
		if field == "" && (err != nil || waitsOf(spec) != w) || field != "" && (err == nil || !strings.HasPrefix(err.Error(), field)) {
			t.Errorf("%+v gives %v, %v", w, spec, err)
		}
	}
}
