package node

import (
	"strings"
	"testing"
)

func TestSTUNServersAreChecked(t *testing.T) {
	for list, good := range map[string]bool{"stun.example.com:3478,[::1]:7450": true, "host": false, ":1": false, "host:0": false,
		"host:70000": false, "stun:host:1": false, "a/b:1": false, "a:1,b:1,c:1,d:1,e:1": false, strings.Repeat("h", 127) + ":1": false} {
		if err := (Config{STUN: strings.Split(list, ",")}).checkSTUN(); (err == nil) != good || !good && !strings.HasPrefix(err.Error(), "stun: ") {
			t.Errorf("%s: %v", list, err)
		}
	}
}
