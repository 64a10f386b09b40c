package link

import (
	"strings"
	"testing"
)

func TestTheLongestDelay(t *testing.T) {
	if _, err := Parse("rtt=10m"); err != nil {
		t.Error(err)
	}
	if _, err := Parse("rtt=10m1ms"); err == nil || !strings.Contains(err.Error(), "up to 10m") {
		t.Errorf("a longer rtt gives %v", err)
	}
	if _, err := readTrace("f.csv", strings.NewReader(header+"0,600000,1")); err != nil {
		t.Error(err)
	}
	if _, err := readTrace("f.csv", strings.NewReader(header+"0,600001,1")); err == nil || !strings.Contains(err.Error(), "f.csv:2: up_ms") {
		t.Errorf("a longer delay in a file gives %v", err)
	}
}
