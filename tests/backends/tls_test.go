package backends

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestTheOperatorsCertificateServesNATS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	defer web.Close()
	file := func(kind string, content []byte) string {
		return clitest.File(t, "tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	certificate := file("CERTIFICATE", web.Certificate().Raw)
	c := start(t, 1, nil, "--tls-cert", certificate, "--tls-key", file("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey))))
	play(t, testkit.DialNATS(t, c.url, nats.UserInfo(c.login.User, c.login.Password), nats.RootCAs(certificate)))
	clitest.Insist(t, func() *clitest.Process {
		return clitest.Start(t, nil, "status", "--server", c.url, "--secret-file", c.secretFile)
	}).Exits(0)
}
