package rendezvous

import (
	"crypto/sha256"
	"slices"
	"strings"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// With these bounds a signal and its sender's name fit in one message.
const (
	MaxCandidates = 8
	maxHost       = 48
	maxUfrag      = 32
	maxPassword   = 64
)

// ValidEndpoint reports whether an endpoint is within its bounds, and safe to put into a session
// description.
func ValidEndpoint(e *pb.Endpoint) bool {
	bad := func(c *pb.Candidate) bool {
		return !validText(c.Host, 2, maxHost, ".:-") || c.Port == 0 || c.Port > 0xffff
	}
	return validText(e.Ufrag, 4, maxUfrag, "+/") && validText(e.Password, 22, maxPassword, "+/") && len(e.Fingerprint) == sha256.Size &&
		len(e.Candidates) <= MaxCandidates && !slices.ContainsFunc(e.Candidates, bad)
}

func validText(s string, least, most int, marks string) bool {
	return len(s) >= least && len(s) <= most && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
	})
}

// clean copies a signal without the unknown fields that a parser keeps, which nobody has checked.
func clean(s *pb.Signal) *pb.Signal {
	return &pb.Signal{To: s.To, Call: s.Call, Offer: cleanEndpoint(s.Offer), Answer: cleanEndpoint(s.Answer)}
}

func cleanEndpoint(e *pb.Endpoint) *pb.Endpoint {
	if e == nil {
		return nil
	}
	out := &pb.Endpoint{Ufrag: e.Ufrag, Password: e.Password, Fingerprint: e.Fingerprint}
	for _, c := range e.Candidates {
		out.Candidates = append(out.Candidates, &pb.Candidate{Host: c.Host, Port: c.Port, Reflexive: c.Reflexive})
	}
	return out
}
