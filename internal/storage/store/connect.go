package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	neturl "net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

const (
	pingEvery = time.Second
	maxPings  = 3
	// A server pings every other, twice, so it does that seldom. It closes a route whose ping has had no answer by the next.
	routePingEvery = 4 * time.Second
	// writeTimeout is the longest that a publish waits for a full socket; the link then counts as dead.
	writeTimeout = 500 * time.Millisecond
	// reconnectBytes of messages wait for a lost link. More are refused.
	reconnectBytes = 1 << 20
)

// Connect connects a command to a cluster, by default on loopback. With a secret it has a node's rights, over
// TLS that is checked against the cluster's own authority. Credentials in the URL or in access, which is for
// a backend or an outside NATS, take the secret's place.
func Connect(url string, s *secret.Secret, access ...nats.Option) (nc *nats.Conn, err error) {
	url = cmp.Or(url, nats.DefaultURL)
	options := append(linkOptions("tickmesh command"), access...)
	if s.Development() || len(access) > 0 || strings.Contains(url, "@") {
		nc, err = nats.Connect(url, options...)
	} else {
		nc, err = connectWithSecret(url, s, options)
	}
	if errors.Is(err, nats.ErrAuthorization) {
		err = fmt.Errorf("%w; give the cluster's secret with --secret-file, or the credentials of an outside NATS", err)
	} else if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		err = fmt.Errorf("%w; give the cluster's secret with --secret-file, or with --nats-ca the authority, which `secret ca` prints", err)
	}
	return nc, connectError(url, err)
}

func connectWithSecret(url string, s *secret.Secret, options []nats.Option) (*nats.Conn, error) {
	nc, err := nats.Connect(url, slices.Concat(options, []nats.Option{nats.Nkey(s.NodeKey()), nats.Secure(s.MutualTLS())})...)
	_, foreign := errors.AsType[*tls.CertificateVerificationError](err)
	if foreign || errors.Is(err, nats.ErrSecureConnWanted) || errors.Is(err, nats.ErrNkeysNotSupported) {
		// It is not of this cluster, and may be an outside NATS that asks for nothing.
		return nats.Connect(url, options...)
	}
	return nc, err
}

// linkOptions notice a dead link in seconds, and never give up on it. The defaults do neither.
func linkOptions(name string) []nats.Option {
	return []nats.Option{
		nats.Name(name),
		nats.PingInterval(pingEvery), nats.MaxPingsOutstanding(maxPings),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(100 * time.Millisecond), nats.ReconnectJitter(50*time.Millisecond, 50*time.Millisecond),
		nats.ReconnectBufSize(reconnectBytes),
		nats.FlusherTimeout(writeTimeout), nats.ReconnectOnFlusherError(),
	}
}

func logOptions(log *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost the connection to NATS", "err", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("connected to NATS again") }),
		nats.ErrorHandler(func(_ *nats.Conn, sub *nats.Subscription, err error) {
			if sub != nil {
				err = fmt.Errorf("%s: %w", sub.Subject, err)
			}
			log.Warn("NATS", "err", err)
		}),
	}
}

func connectError(urls string, err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*neturl.Error](err); ok {
		// Its text quotes the URL, password and all.
		return errors.New("the NATS URL is not of the form nats://[user:password@]host:port; percent-encode the password")
	}
	return fmt.Errorf("NATS at %s: %w", secret.HideInURLs(urls, ""), err)
}
