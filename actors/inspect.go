package actors

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
)

// inspectLink tells the inspector of the connection, if somebody is looking at its match.
func (p *peer) inspectLink(rtt, uncertainty time.Duration) {
	capture := p.env.Inspector.Capture(p.pass.Match)
	player, known := p.machine.Player()
	if capture == nil || !known {
		return
	}
	transport := "udp"
	if other, ok := p.conn.(interface{ Transport() string }); ok {
		transport = other.Transport()
	}
	capture.Pinged(p.context.Self().Id, player, transport, rtt, uncertainty)
}

// inspectAction does the same for an action, which the inspector may have traced later.
func (p *peer) inspectAction(pass protocol.Pass, t *gateway.ActionTrace, traceparent string) {
	capture := p.env.Inspector.Capture(pass.Match)
	player, known := p.machine.Player()
	if capture == nil || !known {
		return
	}
	_, zone := protocol.SplitKey(p.feeds.own.key)
	origin := inspect.Origin{Connection: p.context.Self().Id, Nonce: pass.Nonce, Player: player, Zone: zone, Traceparent: traceparent}
	if traceparent == "" && p.env.Telemetry.Tracing() {
		origin.Trace = p.env.traceLater(pass, *t)
	}
	capture.Confirmed(origin, t)
}

func (e *Env) traceLater(pass protocol.Pass, t gateway.ActionTrace) func() (traceparent string) {
	return func() string {
		spans := e.Telemetry.Trace(pass, &t, e.Scheduler.Now(), "inspected")
		traceparent := spans.GetTraceparent()
		if spans != nil {
			e.System.Root.Send(HostPID(t.Node), spans)
		}
		return traceparent
	}
}
