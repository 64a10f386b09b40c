package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// hostName leaves out a last label of digits, which would be a mistyped IP address.
var hostName = regexp.MustCompile(`^([\w-]{1,63}\.)*[\w-]*[A-Za-z_][\w-]*\.?$`)

// plainIP spells the ways of writing a listener's address that are no IP address.
func plainIP(host string) string {
	if strings.EqualFold(host, "localhost") {
		return "127.0.0.1"
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return host[1 : len(host)-1]
	}
	return host
}

func (c Config) checkAddresses() error {
	bind, err := netip.ParseAddr(c.Bind)
	if err != nil {
		return fmt.Errorf("bind: %q is not an IP address", c.Bind)
	}
	if _, err := c.secret(); err != nil {
		return err
	}
	if !bind.IsLoopback() && c.SecretFile == "" {
		return fmt.Errorf("bind: %s is beyond loopback, so the node needs a secret-file; `tickmesh secret` makes one", bind)
	}
	own, err := netip.ParseAddr(cmp.Or(c.Advertise, c.Bind))
	if err != nil || checkIP(own) != nil || own.IsLoopback() && !bind.IsLoopback() && !bind.IsUnspecified() {
		return fmt.Errorf("advertise: give the IP address at which other nodes reach this one; %q is none", cmp.Or(c.Advertise, c.Bind))
	}
	for _, seed := range c.Join {
		if err := checkSeed(seed); err != nil {
			return fmt.Errorf("join: %.140q is not HOST or HOST:PORT: %w", seed, err)
		}
	}
	_, err = resolvePublic(cmp.Or(c.PublicAddr, netip.AddrPortFrom(own, uint16(max(c.UDPPort, 1))).String()))
	return err
}

// resolvePublic returns the address for tokens, if a player could reach it.
func resolvePublic(address string) (netip.AddrPort, error) {
	refuse := func(err error) (netip.AddrPort, error) {
		return netip.AddrPort{}, fmt.Errorf("public-addr: %.140q is not a HOST:PORT that a player can reach: %w", address, err)
	}
	if err := checkHostPort(address); err != nil {
		return refuse(err)
	}
	resolved, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return refuse(err)
	}
	ip := resolved.AddrPort().Addr().Unmap()
	if err := checkIP(ip); err != nil {
		return refuse(err)
	}
	if ip.Is6() && ip.IsLinkLocalUnicast() {
		return refuse(errors.New("a link-local address needs an interface, which a token cannot name"))
	}
	return netip.AddrPortFrom(ip, resolved.AddrPort().Port()), nil
}

func checkSeed(seed string) error {
	if _, _, err := net.SplitHostPort(seed); err == nil {
		return checkHostPort(seed)
	}
	return checkHost(plainIP(seed))
}

func checkHostPort(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return errors.New("write it as in 203.0.113.7:7450 or [2001:db8::7]:7450")
	}
	return cmp.Or(checkHost(host), checkPort(port))
}

func checkPort(port string) error {
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return errors.New("the port is not from 1 to 65535")
	}
	return nil
}

// checkHost refuses what cannot be the destination of a packet.
func checkHost(host string) error {
	if ip, err := netip.ParseAddr(host); err == nil {
		return checkIP(ip)
	}
	if !hostName.MatchString(host) {
		return errors.New("the host is neither an IP address nor a name")
	}
	return nil
}

func checkIP(ip netip.Addr) error {
	switch ip = ip.WithZone("").Unmap(); {
	case ip.IsUnspecified() || ip.Is4() && ip.As4()[0] == 0:
		return fmt.Errorf("%s is an address to listen on, and not one to send to", ip)
	case ip.IsMulticast() || ip == netip.AddrFrom4([4]byte{255, 255, 255, 255}):
		return fmt.Errorf("%s is not the address of one machine", ip)
	}
	return nil
}

func (c Config) bound(port int) string { return net.JoinHostPort(c.Bind, strconv.Itoa(port)) }

// advertised returns how others reach a port of this node.
func (c Config) advertised(port int) string {
	return net.JoinHostPort(cmp.Or(c.Advertise, c.Bind), strconv.Itoa(port))
}
