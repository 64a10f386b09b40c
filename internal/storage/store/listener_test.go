package store

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// The server has the options of a node beyond loopback, and listens on loopback all the same.
func TestTheCertificatesOfThePort(t *testing.T) {
	t.Parallel()
	key, web := secret.New(), httptest.NewTLSServer(nil) // its certificate is for example.com and 127.0.0.1
	defer web.Close()
	public, cluster := x509.NewCertPool(), x509.NewCertPool()
	public.AddCert(web.Certificate())
	cluster.AppendCertsFromPEM(key.CA())
	serve := func(own *tls.Certificate) *server.Server {
		node, _ := key.NodeKey()
		o := &server.Options{Host: "127.0.0.1", Port: -1, Nkeys: []*server.NkeyUser{{Nkey: node}}, Users: []*server.User{{Username: "u", Password: "p"}}}
		Config{Bind: "0.0.0.0", Secret: key, Certificate: own, Hosts: []string{"192.0.2.7", ""}}.secure(o)
		return testkit.ServeNATS(t, o)
	}
	derived, operators := serve(nil), serve(&web.TLS.Certificates[0])
	for _, c := range []struct {
		server *server.Server
		name   string
		roots  *x509.CertPool
	}{
		{derived, "127.0.0.1", cluster}, {derived, "192.0.2.7", cluster}, {derived, "tickmesh-nats.games.svc", cluster}, {derived, "tickmesh", cluster},
		{operators, "example.com", public}, {operators, "127.0.0.1", public}, {operators, "tickmesh", cluster}, {operators, "tickmesh-nats", cluster},
	} {
		nc, err := nats.Connect(c.server.ClientURL(), nats.UserInfo("u", "p"), nats.Timeout(time.Minute), nats.Secure(&tls.Config{ServerName: c.name, RootCAs: c.roots}))
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
		nc.Close()
	}
	for _, s := range []*server.Server{derived, operators} {
		url := "nats://" + s.Addr().String()
		must(Connect(url, key)).Close()
		if _, err := Connect(url, secret.New()); err == nil || !strings.Contains(err.Error(), "--secret-file") {
			t.Errorf("with another secret: %v", err)
		}
		conn := must(net.Dial("tcp", s.Addr().String()))
		defer conn.Close()
		in := bufio.NewReader(conn)
		if info := must(in.ReadString('\n')); !strings.Contains(info, `"tls_required":true`) {
			t.Errorf("a client would send its password after %s", info)
		}
		fmt.Fprint(conn, `CONNECT {"user":"u","pass":"p","verbose":false}`+"\r\nPING\r\n")
		if answer, _ := in.ReadString('\n'); strings.HasPrefix(answer, "PONG") {
			t.Error("a plain connection is served")
		}
	}
}
