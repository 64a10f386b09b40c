package gateway_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
)

func TestWhatIsFarIsUpdatedLessOften(t *testing.T) {
	for shedding, want := range map[bool][4]int{ // updates in 120 ticks, which are 4.8 s
		false: {120, 24, 24, 0},
		true:  {60, 5, 5, 0},
	} {
		p := newProbe(t, meadow{things: []int32{near, near + 1, far, far + 1}}, api.Settings{})
		p.peer.Shed(0, shedding)
		p.run(30)
		var got [4]int
		for range 120 {
			p.run(1)
			for _, e := range p.held[1:] {
				if e.Fields[0] == int32(p.master.Describe(p.now).Shown) {
					got[e.ID-1]++
				}
			}
		}
		if got != want {
			t.Errorf("shedding is %v: at Near, past it, at Far and past it there were %v updates, not %v", shedding, got, want)
		}
	}
}

func TestAPlayerSeesIntoTheEightNearestZones(t *testing.T) {
	// A zone is named after its distance, and the order of the layout is not that of the distances.
	for _, test := range []struct {
		distances []int32
		want      []string
	}{
		{[]int32{80, 10, 70, 20, 60, 30, 50, 40}, []string{"", "10", "20", "30", "40", "50", "60", "70", "80"}},
		{[]int32{90, 80, 10, 70, 20, 60, 30, 50, 40}, []string{"", "10", "20", "30", "40", "50", "60", "70", "80"}},
		{[]int32{2 * far, far, 10}, []string{"", "10", "1000"}},
	} {
		layout := []api.Zone{{Name: "main", Area: []int32{0, 0, 5, 5}}, {Name: "nowhere"},
			{Name: "slower", Area: []int32{5, 0, 10, 5}, Scheme: api.Scheme{Tick: "50ms"}}}
		for _, x := range test.distances {
			layout = append(layout, api.Zone{Name: fmt.Sprint(x), Area: []int32{x, 0, x + 5, 5}})
		}
		p := newProbe(t, meadow{}, api.Settings{Zones: layout})
		p.run(10)
		if got, _ := p.peer.Zones(nil); !slices.Equal(got, test.want) {
			t.Errorf("among zones at %v, the peer follows %q", test.distances, got)
		}
	}
}
