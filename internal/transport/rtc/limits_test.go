package rtc

import (
	"slices"
	"testing"

	"github.com/pion/webrtc/v4"
)

// stalled is a data channel from which nothing leaves.
type stalled struct{ bytes uint64 }

func (s *stalled) BufferedAmount() uint64 { return s.bytes }

func (s *stalled) Send(message []byte) error {
	s.bytes += uint64(len(message))
	return nil
}

func TestBytesThatWaitOnALink(t *testing.T) {
	c, link := new(channel), new(stalled)
	c.data.Store(link)
	for range 3000 {
		c.Send([]byte{1})
	}
	if link.bytes != 2200 {
		t.Errorf("%d bytes wait", link.bytes)
	}
}

func TestEightAddressesAreOfferedWithThePublicOneFirst(t *testing.T) {
	candidates := slices.Repeat([]webrtc.ICECandidate{{Address: "10.0.0.1", Port: 1, Typ: webrtc.ICECandidateTypeHost}}, 8)
	list := offered(append(candidates, webrtc.ICECandidate{Address: "192.0.2.1", Port: 1, Typ: webrtc.ICECandidateTypeSrflx}))
	if len(list) != 8 || !list[0].Reflexive {
		t.Errorf("got %v", list)
	}
}
