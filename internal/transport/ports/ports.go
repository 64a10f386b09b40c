// Package ports finds free ports of loopback, for nodes that must be told of each other before they start.
package ports

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// The ports lie below those that systems give to outgoing connections, so they stay free while a node is down.
// Each has a twin, count higher, which is kept open to show other callers of Reserve that it is taken.
const first, count = 20000, 6000

// Reserve returns ports that are free for both TCP and UDP. Until release is called, or the process ends,
// it returns them to nobody else on the machine.
func Reserve(n int) (ports []string, release func(), err error) {
	var twins []io.Closer
	release = func() {
		for _, twin := range twins {
			_ = twin.Close()
		}
	}
	for _, offset := range rand.Perm(count) {
		var twin io.Closer
		if twin, err = claim(first + offset); err != nil {
			continue
		}
		twins, ports = append(twins, twin), append(ports, strconv.Itoa(first+offset))
		if len(ports) == n {
			return ports, release, nil
		}
	}
	release()
	return nil, nil, fmt.Errorf("loopback does not have %d free ports: %w", n, err)
}

func claim(port int) (twin io.Closer, err error) {
	address := func(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
	if twin, err = net.ListenPacket("udp", address(port+count)); err != nil {
		return nil, err
	}
	if err := cmp.Or(try(net.Listen("tcp", address(port))), try(net.ListenPacket("udp", address(port)))); err != nil {
		_ = twin.Close()
		return nil, err
	}
	return twin, nil
}

func try(socket io.Closer, err error) error {
	if err != nil {
		return err
	}
	return socket.Close()
}
