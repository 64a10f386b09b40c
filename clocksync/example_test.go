package clocksync_test

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
)

func Example() {
	const ms = time.Millisecond

	// The match is 10 s old, each way takes 30 ms, and the reply waits 5 ms.
	var clock clocksync.Estimator
	clock.Add(clocksync.Sample{Sent: 0, Received: 10030 * ms, Replied: 10035 * ms, Returned: 65 * ms})

	var slew clocksync.Slew
	local := 100 * ms
	now := slew.At(local, clock.Remote(local))
	fmt.Println(clock.RTT(), now.Round(ms))
	// Output: 60ms 10.1s
}
