package protocol

import (
	"strings"
	"testing"
)

func FuzzQueueOf(f *testing.F) {
	f.Add("queue-0123456789abcdef-m")
	f.Add("queue-7-m")
	f.Fuzz(func(t *testing.T, match string) {
		if queue := QueueOf(match); !strings.HasPrefix(match, queue) || queue != "" && QueueOf(queue+"other") != queue {
			t.Errorf("%q is in the queue %q", match, queue)
		}
	})
}
