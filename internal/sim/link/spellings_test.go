package link

import (
	"reflect"
	"testing"
	"time"
)

func TestALostProbeAndAFractionOfAMillisecondAsToolsWriteThem(t *testing.T) {
	want := recorded(t, "0,10,11\n16.667,,12\n33.333,20,21\n")
	if want.Length() != 50*time.Millisecond {
		t.Errorf("it lasts %v", want.Length())
	}
	for _, none := range []string{"NA", "NaN", "#N/A", "null", "None", "-", "*", "timeout"} {
		if got := recorded(t, "0,10,11\n16.667,"+none+",12\n33.333,20,21\n"); !reflect.DeepEqual(got.traces, want.traces) {
			t.Errorf("%s is not a lost probe", none)
		}
	}
}
