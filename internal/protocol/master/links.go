package master

import "time"

// SlowestLink returns the connected player with the longest round trip, by the clients' own measure.
func (m *Master) SlowestLink(now time.Duration) (player string, rtt time.Duration) {
	for i := range m.seats.occupants {
		if o := &m.seats.occupants[i]; o.isConnected(now) && 2*o.oneWay > rtt {
			player, rtt = o.member.Player, 2*o.oneWay
		}
	}
	return player, rtt
}
