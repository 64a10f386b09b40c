package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/examples/tug/rules"
)

// host runs the node, is the match's backend, and plays.
func host(ctx context.Context, config tickmesh.Config, door net.Listener, name string, players int, playout time.Duration) (r result, err error) {
	config.Name = "host"
	if config.Data, err = os.MkdirTemp("", "tug-"); err != nil {
		return r, err
	}
	defer os.RemoveAll(config.Data)
	node, err := tickmesh.Start(ctx, config, rules.Game)
	if err != nil {
		return r, err
	}
	defer node.Close()
	var login []nats.Option
	if config.SecretFile != "" {
		login = append(login, nats.UserInfo("backend", os.Getenv("TUG_PASSWORD")), nats.RootCAs(os.Getenv("TUG_CA")))
	}
	nc, err := nats.Connect(node.NATSURL(), login...)
	if err != nil {
		return r, err
	}
	defer nc.Close()

	// The playout delay is fixed, as an automatic one would count the host's own link, which takes no time.
	match := map[string]any{"id": "tug", "game": rules.Game.Name, "mode": "bucket", "playout": playout.String(),
		"min_players": players, "max_players": players}
	if _, err := call(nc, "match.create", match); err != nil {
		return r, err
	}
	own, err := call(nc, "match.join", map[string]any{"id": "tug", "player": "host " + name})
	if err != nil {
		return r, err
	}
	// Whoever reaches the door is let in, under any name. A real game checks a lobby's ticket here.
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		token, err := call(nc, "match.join", map[string]any{"id": "tug", "player": "guest " + req.PostFormValue("name")})
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(token)
	})}
	go func() { _ = server.Serve(door) }()
	defer server.Close()

	if r, err = play(ctx, own, client.Options{}); err == nil {
		time.Sleep(time.Second) // the guests are further away, and may need the result sent again
	}
	return r, err
}

// call makes a request of the node's API, and returns the token if the reply has one.
func call(nc *nats.Conn, subject string, request map[string]any) ([]byte, error) {
	body, _ := json.Marshal(request)
	msg, err := nc.Request("tickmesh.api."+subject, body, 15*time.Second)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", subject, err)
	}
	var reply struct {
		Token []byte
		Error *struct{ Message string }
	}
	err = json.Unmarshal(msg.Data, &reply)
	if reply.Error != nil {
		err = fmt.Errorf("%s: %s", subject, reply.Error.Message)
	}
	return reply.Token, err
}

// guest asks the host for a token, and plays.
func guest(ctx context.Context, hostURL, name string, o client.Options) (result, error) {
	reply, err := (&http.Client{Timeout: 20 * time.Second}).PostForm(hostURL, url.Values{"name": {name}})
	if err != nil {
		return result{}, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, 4096))
	if err != nil {
		return result{}, err
	}
	if reply.StatusCode != http.StatusOK {
		return result{}, fmt.Errorf("the host says %q", body)
	}
	return play(ctx, body, o)
}
