package rtc

import "testing"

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
