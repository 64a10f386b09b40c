package actors

import "github.com/tickmesh/tickmesh/internal/runtime/prefetch"

// WorkingSet makes a peer a mailbox.Resident.
func (p *peer) WorkingSet(s *prefetch.Set) {
	s.AddShallow(p)
	p.machine.WorkingSet(s.Add)
	if conn, ok := p.conn.(interface{ WorkingSet(add func(any)) }); ok {
		conn.WorkingSet(s.AddShallow)
	}
}

// WorkingSet makes a zone a mailbox.Resident.
func (z *zone) WorkingSet(s *prefetch.Set) {
	s.AddShallow(z)
	s.AddShallow(z.life)
	z.master.WorkingSet(s.Add, s.AddShallow)
}
